#include "launcher/backends/vm/qemu/qemu.h"

#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>

#include <sys/socket.h>
#include "base/files.h"
#include "base/process.h"
#include "base/socket.h"
#include "base/text.h"
#include "launcher/agent/task.h"
#include "launcher/backends/vm/qemu/command.h"
#include "launcher/backends/vm/qemu/monitor.h"
#include "launcher/backends/vm/qemu/paths.h"
#include "launcher/backends/vm/qemu/root.h"
#include "launcher/limits/disk.h"
#include "launcher/limits/disk_image.h"

namespace dsec {
namespace {

using Json = nlohmann::json;

constexpr uint64_t kEmulatorJob = 1;
constexpr uint64_t kOverlayJob = 2;
constexpr uint64_t kConsoleBytes = 256 * kKiB;
// This is enough for the cause of a kernel panic and its call trace.
constexpr size_t kConsoleTailBytes = 3000;
constexpr Duration kPollInterval{1};

// What QEMU needs in addition to the guest: memory for itself and for translated code, threads for
// devices, and CPU time for those threads and the agent while commands use their whole quota.
constexpr uint64_t kOverheadBytes = 512 * kMiB;
constexpr uint64_t kOverheadThreads = 128;
constexpr double kOverheadCores = 0.25;

std::string LastLines(const agent::KeptOutput& output) {
  const bool whole = output.tail.offset == output.head.size();
  std::string text = (whole ? output.head : "") + output.tail.data;
  if (text.size() > kConsoleTailBytes)
    text.erase(0, text.find('\n', text.size() - kConsoleTailBytes));
  std::vector<std::string> lines;
  for (const std::string_view line : Split(text, '\n')) {
    if (!Trim(line).empty()) lines.push_back(Printable(Trim(line)));
  }
  return Join(lines, " | ");
}

// Returns whether a qcow2 header names a backing file or a data file. Its numbers are big-endian.
bool NamesAnotherFile(std::string header) {
  constexpr size_t kVersion = 7;
  constexpr size_t kBackingFileOffset = 8;
  constexpr size_t kIncompatibleFeatures = 79;
  constexpr unsigned kExternalDataFile = 4;
  header.resize(kIncompatibleFeatures + 1);
  return header.substr(kBackingFileOffset, 8) != std::string(8, '\0') ||
         (header[kVersion] >= 3 && (header[kIncompatibleFeatures] & kExternalDataFile) != 0);
}

void CopyAtMost(uint64_t max_bytes, const Fd& pipe, const Path& to) {
  const Fd file = Open(to, O_WRONLY | O_CREAT | O_TRUNC, 0600);
  for (uint64_t copied = 0; copied <= max_bytes;) {
    pollfd ready{pipe.get(), POLLIN};
    if (poll(&ready, 1, Monitor::kTimeout.count()) == 0) Fail("QEMU does not answer");
    RequireRoomOn(to);
    const ssize_t count = Check(splice(pipe.get(), nullptr, file.get(), nullptr, kMiB, 0),
                                "cannot save the VM to {}", to.native());
    if (count == 0) return;
    copied += count;
  }
  Fail("the state that QEMU saved is larger than the VM's memory");
}

}  // namespace

std::string Qemu::Identity() {
  const Path program = qemu::FindEmulator();
  struct stat status{};
  Check(stat(program.c_str(), &status), "cannot examine {}", program.native());
  return fmt::format("{} {} {}", program.native(), status.st_size, status.st_mtime);
}

std::string Qemu::NewestMachine() {
  static std::mutex mutex;
  static std::map<std::string, std::string> known;
  const std::scoped_lock lock(mutex);
  std::string& machine = known[Identity()];
  if (!machine.empty()) return machine;
  // The machine is q35 because `microvm` has no virtio-pmem.
  const std::string list = RunCommand({qemu::FindEmulator(), "-machine", "help"}).out;
  const size_t alias = list.find("(alias of pc-q35-", list.find("\nq35 "));
  if (alias == std::string::npos) Fail("this QEMU has no q35 machine");
  const size_t name = list.find("pc-", alias);
  return machine = list.substr(name, list.find(')', name) - name);
}

bool Qemu::CanOpenKvm() { return static_cast<bool>(Fd(open("/dev/kvm", O_RDWR | O_CLOEXEC))); }

Qemu::Qemu(std::unique_ptr<Container> container, const VmParts& parts, const Path& agent_program,
           agent::ClientPoller& poller)
    : container_(std::move(container)),
      limits_{.memory_bytes = parts.hardware.ram_bytes + kOverheadBytes,
              .cpus = parts.hardware.cores + kOverheadCores,
              .pids = parts.hardware.cores + kOverheadThreads},
      cpu_class_(parts.cpu_class) {
  const qemu::Root root(parts, agent_program);
  container_->Start([&](const Path& top) { root.AttachAt(top); }, {}, limits_, cpu_class_, poller);
  limits_.cpus = parts.limits.cpus + kOverheadCores;
  container_->agent()->Tell(agent::Stay{});
  if (parts.ram && parts.is_restored) new_disk_bytes_ = parts.limits.disk_bytes;
  if (!parts.hardware.has_agent && !parts.is_restored) MakeOverlay(parts);
  Run(kEmulatorJob, qemu::CommandFor(parts), parts);
}

Qemu::Qemu(std::unique_ptr<Container> container) : container_(std::move(container)) {}
Qemu::~Qemu() = default;

void Qemu::Run(uint64_t job, std::vector<std::string> command, const VmParts& parts) const {
  const bool has_template = parts.ram && parts.is_restored;
  command.insert(command.begin(), {qemu::kJail, "jail", std::to_string(parts.limits.disk_bytes),
                                   has_template ? qemu::kRam : ""});
  container_->agent()->Tell(agent::Start{.job = job,
                                         .process = {.arguments = std::move(command),
                                                     .directory = "/",
                                                     .streams = StreamLayout::kMerged,
                                                     .has_input = true},
                                         .more_input = true,
                                         .output_limit = kConsoleBytes});
}

// The user's image is read only inside the container, because it might exploit QEMU's parsers.
void Qemu::MakeOverlay(const VmParts& parts) const {
  const std::string image = qemu::kEnvironment + parts.image;
  agent::RunningTask peek(container_->agent(), {.task = agent::kReadFile, .target = image});
  const std::string start = peek.Read();
  if (start.empty()) {
    const std::optional<Error> error = peek.Finish();
    Fail(ErrorKind::kUsage, "cannot boot {}: {}", Printable(parts.image),
         error ? error->what() : "it is empty");
  }
  const bool is_qcow2 = start.starts_with("QFI\xfb");
  if (is_qcow2 && NamesAnotherFile(start)) {
    Fail(ErrorKind::kUsage,
         "cannot boot {}: the image names a backing or data file; make it self-contained with "
         "`qemu-img convert`",
         Printable(parts.image));
  }
  Run(kOverlayJob,
      {qemu::FindProgram("qemu-img", "qemu-utils"), "create", "-q", "-f", "qcow2", "-b", image,
       "-F", is_qcow2 ? "qcow2" : "raw", qemu::kDisk},
      parts);
  const agent::Ending ending = container_->agent()->Call(agent::Await{kOverlayJob});
  if (ending.status == 0) return;
  Fail(ErrorKind::kUsage, "cannot boot {}: {}", Printable(parts.image), LastLines(ending.output));
}

Fd Qemu::ConnectToSocket(const char* path) const {
  const Fd root = container_->OpenRoot();
  // Watch for QEMU's exit too, since an adopted QEMU may have ended long ago.
  const auto ended = std::make_shared<std::atomic<bool>>();
  container_->agent()->Ask(agent::Await{kEmulatorJob}, [ended](const auto&) { *ended = true; });
  for (const auto deadline = Clock::now() + Monitor::kTimeout; !*ended && Clock::now() < deadline;
       std::this_thread::sleep_for(kPollInterval)) {
    // Follow no link, because QEMU could have put one there that leads to a socket of the node's.
    open_how how{.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS};
    const Fd socket(static_cast<int>(syscall(SYS_openat2, root.get(), path, &how, sizeof how)));
    if (Fd connection = socket ? ConnectTo(PathOfFd(socket.get())) : Fd()) return connection;
  }
  Fail("QEMU {}", *ended ? "has ended" : "does not answer");
}

Fd Qemu::Connect() {
  Fd port = ConnectToSocket(qemu::kPortSocket);
  monitor_ = std::make_unique<Monitor>(ConnectToSocket(qemu::kMonitorSocket));
  has_monitor_ = true;
  // An earlier server may have been killed while it saved the VM.
  monitor_->Call("migrate_cancel");
  AwaitMigration();
  const Json ignore_shared = {{"capability", "x-ignore-shared"}, {"state", true}};
  monitor_->Call("migrate-set-capabilities", {{"capabilities", Json::array({ignore_shared})}});
  return port;
}

std::string Qemu::AwaitMigration() {
  for (const auto deadline = Clock::now() + Monitor::kTimeout; Clock::now() < deadline;
       std::this_thread::sleep_for(kPollInterval)) {
    const Json progress = monitor_->Call("query-migrate");
    std::string status = progress.is_object() ? progress.value("status", Json("")).dump() : "";
    for (const char* last : {R"("")", R"("completed")", R"("failed")", R"("cancelled")"}) {
      if (status == last) return status.substr(1, status.size() - 2);
    }
  }
  Fail("QEMU did not finish saving or loading the VM in time");
}

void Qemu::Load(const Path& state) {
  // QEMU 11 takes no file for "fd:", and QEMU 7 has no "file:". All of them take a socket.
  auto [ours, theirs] = MakeSocketPair();
  const MappedFile saved(state);
  const std::jthread sender(
      [&, socket = ours.get()] { BestEffort([&] { SendBytes(socket, saved.bytes(), {}); }); });
  const Cleanup stop_sending([socket = ours.get()] { shutdown(socket, SHUT_RDWR); });
  monitor_->Call("getfd", {{"fdname", "state"}}, theirs.get());
  theirs.Reset();
  monitor_->Call("migrate-incoming", {{"uri", "fd:state"}});
  // The status is empty until loading has begun. If loading fails, QEMU exits.
  for (const auto deadline = Clock::now() + Monitor::kTimeout; AwaitMigration() != "completed";) {
    if (Clock::now() > deadline) Fail("QEMU did not load the VM in time");
  }
}

void Qemu::Continue() {
  monitor_->Call("cont");
  // The file already has this size, but the guest still believes in the size of the template's
  // disk.
  if (const auto bytes = std::exchange(new_disk_bytes_, {})) {
    monitor_->Call("block_resize", {{"node-name", "disk"}, {"size", *bytes / 512 * 512}});
  }
}

void Qemu::LimitCpu() { container_->SetLimits(limits_, cpu_class_); }

void Qemu::Save(const Path& state, uint64_t ram_bytes) {
  // Save through a pipe, because a QEMU that was given a file could fill the node's disk.
  Pipe pipe = MakePipe();
  fcntl(pipe.read_end.get(), F_SETPIPE_SZ, kMiB);
  monitor_->Call("stop");
  // Check now, because the next QEMU starts counting failed writes from zero.
  CheckWrites();
  monitor_->Call("migrate-set-parameters", {{"max-bandwidth", 1024 * kGiB}});
  monitor_->Call("getfd", {{"fdname", "state"}}, pipe.write_end.get());
  pipe.write_end.Reset();
  monitor_->Call("migrate", {{"uri", "fd:state"}});
  Cleanup cancel([&] {
    pipe.read_end.Reset();
    monitor_->Call("migrate_cancel");
    AwaitMigration();
  });
  CopyAtMost(ram_bytes + kOverheadBytes, pipe.read_end, state);
  if (AwaitMigration() != "completed") Fail("QEMU could not save the VM");
  cancel.Cancel();
}

void Qemu::CheckWrites() const {
  if (!has_monitor_) return;
  bool lost = false;
  BestEffort([&] {
    for (Json& drive : monitor_->Call("query-blockstats")) {
      if (drive["node-name"] == "disk") lost = drive["stats"]["failed_wr_operations"] > 0;
    }
  });
  if (lost) Fail("{}", kLostWrites);
}

bool Qemu::LeftGuestInControl() const {
  if (!has_monitor_) return false;
  bool runs = false;
  BestEffort([&] {
    const Json status = monitor_->Call("query-status").at("status");
    runs = status == "running" || status == "suspended" || status == "internal-error";
  });
  return runs || monitor_->GuestHasShutDown();
}

int Qemu::events() const { return monitor_->socket(); }
void Qemu::ThrowIfStopped() const { monitor_->ThrowIfStopped(); }

Console Qemu::console() const { return {container_->agent(), kEmulatorJob}; }

std::string Qemu::KillAndReadConsole() const {
  container_->agent()->Tell(agent::Signal{kEmulatorJob, SIGKILL});
  std::string words;
  BestEffort([&] {
    const agent::Ending ending = container_->agent()->Call(agent::Await{kEmulatorJob});
    words = LastLines(ending.output);
    if (ending.problem) words += agent::Client::ToError(*ending.problem).what();
    if (ending.limits.memory) words += " | QEMU ran out of memory";
  });
  return words;
}

}  // namespace dsec
