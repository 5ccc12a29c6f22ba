#include "launcher/backends/vm/machine.h"

#include <unistd.h>

#include <algorithm>
#include <numeric>

#include "base/files.h"
#include "base/text.h"
#include "launcher/backends/vm/packed_layer.h"
#include "launcher/limits/disk_image.h"

namespace dsec {
namespace {

// A little longer than the guest itself waits for its processes to freeze.
constexpr Duration kGuestTimeout = std::chrono::minutes(2);
constexpr size_t kSeedBytes = 32;
constexpr const char* kSavedFiles[] = {"disk", "state"};

struct RunRecord {
  static constexpr ObjectType kType{"vr", "record of a running VM"};
  std::string container;
  std::string lease;
  static void Fields(auto& self, auto& visit) { visit(self.container, self.lease); }
};

// Returns the index of the layer in each device slot. Slots are ordered largest first.
std::vector<size_t> LayersBySlot(const LayerDevices& devices) {
  std::vector<size_t> layers(devices.layers.size());
  std::iota(layers.begin(), layers.end(), 0);
  std::ranges::stable_sort(layers, std::greater(),
                           [&](size_t layer) { return devices.layers[layer].bytes; });
  return layers;
}

guest::Start PlanStart(const MachineSpec& spec, const LayerDevices& devices) {
  guest::Start start{.disk = Qemu::AddressOfDisk(),
                     .layers = std::vector<std::string>(devices.layers.size()),
                     .directories = devices.directories,
                     .latency_class = spec.cpu_class == CpuClass::kLatency,
                     .memory_bytes = spec.limits.memory_bytes,
                     .millicores = static_cast<uint64_t>(spec.limits.cpus * 1000),
                     .pids = spec.limits.pids,
                     .system = spec.system,
                     .search_path = spec.environment.defaults.WholePath()};
  for (size_t slot = 0; const size_t layer : LayersBySlot(devices)) {
    start.layers[layer] = Qemu::AddressOfLayer(slot++);
  }
  return start;
}

// Writes the file to disk, and drops it from the node's page cache.
void Sync(const Path& path) {
  const Fd file = Open(path, O_RDONLY);
  Check(fsync(file.get()), "cannot write {}", path.native());
  posix_fadvise(file.get(), 0, 0, POSIX_FADV_DONTNEED);
}

std::function<void()> GiveUpAfter(Duration timeout) {
  return [deadline = Clock::now() + timeout] {
    if (Clock::now() > deadline) Fail("the guest's agent does not answer");
  };
}

}  // namespace

VmMachine::Identity VmMachine::Identity::Decode(const std::string& record) {
  const bool is_first = record.starts_with(ToHex(Header({kType.tag, kType.name, 1})));
  Encoder machine;
  if (is_first) machine(std::string("pc-q35-6.2"));
  return DecodeMachineRecord<Identity>(record + ToHex(machine.Take()));
}

VmMachine::VmMachine(const VmHost& host, const Path& parent, Identity identity, MachineSpec spec)
    : host_(host),
      identity_(std::move(identity)),
      directory_(parent / identity_.name),
      spec_(std::move(spec)),
      serial_port_(host.poller, host.options.boot_timeout) {
  MakeDirectories(directory_, 0700);
  spec_.system.hostname = identity_.hostname;
  // No bytes count as unwritten, because QEMU's writes allocate their space on the node at once.
  disk_watch_ = host.guard.Watch({directory_ / "disk", [] { return uint64_t{0}; },
                                  [this](const std::string& reason) {
                                    agent()->Close(reason);
                                    if (const auto running = qemu())
                                      running->container().cgroup().KillAll();
                                  }});
}

VmMachine::~VmMachine() {
  disk_watch_ = {};
  serial_port_.Detach();
  BestEffort([this] {
    host_.containers.cleaners().Run([qemu = std::move(qemu_), directory = directory_]() mutable {
      qemu.reset();
      BestEffort([&] { RemoveTree(directory); });
    });
  });
}

std::shared_ptr<Qemu> VmMachine::qemu() const {
  const std::scoped_lock lock(mutex_);
  return qemu_;
}

// The swap leaves the previous Qemu in the argument, so it is destroyed after the lock is released.
void VmMachine::SetQemu(std::shared_ptr<Qemu> qemu, std::string lease) {
  const std::scoped_lock lock(mutex_);
  if (qemu) pid_namespace_ = qemu->container().pid_namespace();
  qemu_.swap(qemu);
  lease_ = std::move(lease);
}

MountOptions VmMachine::LayerOptions() const {
  MountOptions options = host_.layers.usual();
  options.environment = spec_.environment.names;
  options.user = "the sandbox in VM " + identity_.name;
  options.profile_from = spec_.profile_from;
  options.record = spec_.record_profile;
  return options;
}

void VmMachine::Launch(VmParts parts, LayerDevices devices) {
  parts.hardware = identity_.hardware;
  parts.limits = spec_.limits;
  parts.cpu_class = spec_.cpu_class;
  parts.merges_pages = host_.options.merges_pages;
  parts.disk = directory_ / "disk";
  for (const size_t layer : LayersBySlot(devices)) {
    parts.layers.push_back(std::move(devices.layers[layer].file));
  }
  parts.anchor = std::move(devices.anchor);

  std::unique_ptr<Container> container = host_.containers.Take();
  std::optional<EnvironmentMount> environment;
  if (spec_.disk_image) {
    MountOptions options = LayerOptions();
    options.read_only = true;
    options.owners = container->owners();
    parts.image = *spec_.disk_image;
    parts.attach_environment = [&mount = environment.emplace(options)](const Path& place) {
      mount.AttachAt(place);
    };
  }
  auto qemu = std::make_shared<Qemu>(std::move(container), parts, host_.boot_files.agent_program,
                                     host_.poller);
  const RunRecord run{qemu->container().name(),
                      environment ? environment->Release() : devices.lease};
  ReplaceFile(directory_ / "run", EncodeSealed(run));
  if (!spec_.network.IsNone())
    name_files_ = qemu->container().SetNetwork(host_.networks, spec_.network);
  SetQemu(std::move(qemu), run.lease);
}

void VmMachine::Start(const std::optional<BootFiles>& boot, TemplateCache* templates,
                      bool whole_system) {
  LayerDevices devices = has_agent() ? AcquireLayerDevices(LayerOptions()) : LayerDevices();
  std::vector<uint64_t> sizes;
  sizes.reserve(devices.layers.size());
  for (const LayerDevices::Layer& layer : devices.layers) sizes.push_back(layer.bytes);
  identity_.hardware.Fit(spec_.limits, std::move(sizes));
  guest::Start start = PlanStart(spec_, devices);
  start.dax = identity_.hardware.dax;
  start.reclaims = identity_.hardware.reclaims;
  start.whole_system = whole_system;
  has_agent() ? FormatImage(directory_ / "disk", spec_.limits.disk_bytes)
              : WriteFile(directory_ / "disk", "");

  const auto guest_survives = [this](const std::function<void()>& step) {
    try {
      step();
    } catch (const Error& error) {
      agent()->Close(fmt::format("the VM did not start: {}", error.what()));
    }
    return !agent()->lost();
  };
  std::optional<TemplateCache::Template> saved;
  if (boot && templates != nullptr &&
      !guest_survives([&] { saved = templates->Get(identity_.hardware, *boot); })) {
    return;
  }
  Launch(saved ? VmParts{.is_restored = true, .ram = saved->ram} : VmParts{.boot = boot},
         std::move(devices));
  guest_survives([&] {
    Fd port = qemu()->Connect();
    if (saved) qemu()->Load(saved->state);
    serial_port_.Attach(std::move(port), *qemu());
    qemu()->Continue();
    if (has_agent()) StartGuest(start);
    UpdateNameFiles();
    qemu()->LimitCpu();
  });
}

void VmMachine::StartGuest(const guest::Start& start) {
  AwaitBoot(serial_port_, identity_.hardware, host_.options.boot_timeout);
  SetClockAndSeed();
  serial_port_.Call(start, host_.options.boot_timeout);
  serial_port_.ForwardStream(true);
}

void VmMachine::Adopt() {
  if (exists(directory_ / "state")) return;
  try {
    const auto run = DecodeSealed<RunRecord>(ReadFile(directory_ / "run"));
    std::unique_ptr<Container> container = host_.containers.Adopt(run.container);
    if (container->ended()) Fail("QEMU's container has ended");
    container->ExpectNetwork(spec_.network);
    SetQemu(std::make_shared<Qemu>(std::move(container)), run.lease);
    serial_port_.Attach(qemu()->Connect(), *qemu());
    Continue();
    Thaw();
  } catch (const Error& error) {
    agent()->Close(fmt::format("the VM ended while no server was running: {}", error.what()));
  }
}

std::string VmMachine::Record() const { return EncodeMachineRecord(identity_); }

ReadReport VmMachine::CheckReads(const ReadPeriod& period) const {
  std::unique_lock lock(mutex_);
  const std::string lease = lease_;
  const uint64_t pid_namespace = pid_namespace_;
  lock.unlock();
  ReadReport report =
      host_.layers.CheckReads(lease, spec_.environment.layers, pid_namespace, period);
  lock.lock();
  // A pause may have ended the lease meanwhile.
  report.has_layers = report.has_layers || lease != lease_;
  return report;
}

Path VmMachine::FindCgroup() const {
  const std::scoped_lock lock(mutex_);
  return qemu_ ? qemu_->container().cgroup().paths().unified : "";
}

void VmMachine::CheckDiskAndNetwork() const {
  const std::shared_ptr<Qemu> running = qemu();
  if (!running) return;
  running->CheckWrites();
  running->container().CheckNetwork();
}

Diagnosis VmMachine::Diagnose() const {
  std::unique_lock lock(mutex_);
  const std::shared_ptr<Qemu> ended = killed_ ? nullptr : qemu_;
  const std::string lease = lease_;
  lock.unlock();
  if (!ended) return {};
  std::call_once(diagnosed_, [&] {
    ReadReport reads{.has_layers = false};
    // With KVM, a kernel thread may have waited for a failed read, so ask about all processes.
    if (!ended->container().ended()) {
      BestEffort([&] {
        reads = host_.layers.CheckReads(lease, spec_.environment.layers, 0, {began_, began_});
      });
    }
    diagnosis_.self_inflicted = agent()->blames_sandbox() && agent()->lost_by_peer() &&
                                reads.has_layers && !reads.failure && ended->LeftGuestInControl() &&
                                BestEffort([&] { ended->CheckWrites(); });
    diagnosis_.details =
        (reads.failure ? "; " + *reads.failure : "") + KillAndDescribeConsole(*ended);
  });
  return diagnosis_;
}

std::optional<std::string> VmMachine::accelerator() const {
  return identity_.hardware.kvm ? "kvm" : "tcg";
}

std::optional<Console> VmMachine::console() const {
  const std::shared_ptr<Qemu> running = qemu();
  return running ? std::optional(running->console()) : std::nullopt;
}

void VmMachine::SetClockAndSeed() {
  const std::chrono::nanoseconds now = std::chrono::system_clock::now().time_since_epoch();
  serial_port_.Tell(
      guest::ResumeIfPaused{now.count(), FromHex(RandomHex(kSeedBytes)).value_or("")});
}

void VmMachine::Continue() {
  qemu()->Continue();
  if (has_agent()) SetClockAndSeed();
}

void VmMachine::Freeze(bool drop_caches) {
  if (!has_agent()) return;
  agent()->Call(agent::SetPaused{true}, GiveUpAfter(kGuestTimeout));
  // Once the agent has answered, no byte of its stream is in flight in either direction.
  serial_port_.ForwardStream(false);
  serial_port_.Call(guest::Freeze{drop_caches}, kGuestTimeout);
}

void VmMachine::Thaw() {
  if (!has_agent()) return;
  serial_port_.Tell(guest::Thaw{});
  serial_port_.ForwardStream(true);
  agent()->Tell(agent::SetPaused{false});
}

// Saves the VM and ends QEMU. The guest's processes must be frozen. If this throws, they are still
// frozen and the VM is still running.
void VmMachine::Suspend() {
  Cleanup keep_running([this] {
    unlink((directory_ / "part").c_str());
    unlink((directory_ / "state").c_str());
    Continue();
  });
  qemu()->Save(directory_ / "part", identity_.hardware.ram_bytes);
  Sync(directory_ / "disk");
  Sync(directory_ / "part");
  rename(directory_ / "part", directory_ / "state");
  Sync(directory_);
  keep_running.Cancel();
  // Publish the profile now, because the recording ends with the lease.
  if (spec_.record_profile) BestEffort([this] { PublishProfile(); });
  serial_port_.Detach();
  const std::shared_ptr<Qemu> saved = qemu();
  SetQemu(nullptr, "");
  saved->container().Kill();
}

// Starts QEMU on the saved state without running the guest yet, and returns the serial port.
Fd VmMachine::LoadState() {
  Launch({.is_restored = true}, has_agent() ? AcquireLayerDevices(LayerOptions()) : LayerDevices());
  try {
    Fd port = qemu()->Connect();
    qemu()->Load(directory_ / "state");
    return port;
  } catch (const std::exception& error) {
    const std::string console_text = KillAndDescribeConsole(*qemu());
    SetQemu(nullptr, "");
    Fail("cannot resume the VM: {}{}", error.what(), console_text);
  }
}

// Runs the saved VM, whose processes stay frozen. If this throws before the guest runs, the VM is
// still paused.
void VmMachine::Restore() {
  Fd port = LoadState();
  Cleanup stay_paused([this] { SetQemu(nullptr, ""); });
  remove(directory_ / "state");
  stay_paused.Cancel();
  serial_port_.Attach(std::move(port), *qemu());
  Cleanup give_up([this] { agent()->Close("the VM did not resume"); });
  Sync(directory_);
  qemu()->Continue();
  if (has_agent()) {
    // A restored guest is slow to take its first request. Send an empty one first, so that the time
    // which follows is not stale when it arrives.
    serial_port_.Call(guest::FindDisks{}, kGuestTimeout);
    SetClockAndSeed();
  }
  qemu()->LimitCpu();
  give_up.Cancel();
}

void VmMachine::Pause() {
  Cleanup thaw([this] { Thaw(); });
  Freeze(/*drop_caches=*/true);
  Suspend();
  thaw.Cancel();
}

void VmMachine::Resume() {
  if (!qemu()) Restore();
  Thaw();
  BestEffort([this] { UpdateNameFiles(); });
}

void VmMachine::UpdateNameFiles() {
  if (!name_files_) return;
  // QEMU answers the DNS queries of a guest without an agent, from the files in QEMU's own
  // container. That container may be new, so always write them.
  if (!has_agent()) {
    return PlaceNameFiles(qemu()->container().agent(), spec_.system, *name_files_);
  }
  if (name_files_ == written_name_files_) return;
  serial_port_.Call(guest::ConnectNetwork{}, kGuestTimeout);
  PlaceNameFiles(agent(), spec_.system, *name_files_, GiveUpAfter(kGuestTimeout));
  written_name_files_ = name_files_;
}

void VmMachine::SetNetwork(const NetworkPolicy& policy) {
  if (paused()) {
    Cleanup undo([this, old = std::exchange(spec_.network, policy)] { spec_.network = old; });
    name_files_ = NameFiles();
    Resume();
    return undo.Cancel();
  }
  name_files_ = qemu()->container().SetNetwork(host_.networks, policy);
  spec_.network = policy;
  // The node enforces the policy, even if the guest fails to update its files.
  BestEffort([this] { UpdateNameFiles(); });
}

void VmMachine::RequireGuest() const {
  if (!agent()->lost()) return;
  Fail(Diagnose().self_inflicted ? ErrorKind::kContent : ErrorKind::kUsage,
       "the VM has failed, and the node never mounts a disk that a guest wrote");
}

void VmMachine::WithWritableLayer(const std::function<void(const WritableLayer&)>& use) {
  RequireGuest();
  if (!has_agent()) Fail(ErrorKind::kUsage, "a VM that boots a disk image has no layer to commit");
  const PackedLayer packed = [this] {
    if (!paused()) {
      const Cleanup thaw([this] { Thaw(); });
      Freeze(/*drop_caches=*/false);
      return FetchWritableLayer(serial_port_, directory_, spec_.limits, kGuestTimeout);
    }
    // Pack the layer in a copy of the VM, so that no failure can cost the original its saved state.
    MachineSpec quiet = spec_;
    quiet.network = {};
    quiet.record_profile = false;
    const std::unique_ptr<VmMachine> copy = CopyFrom(directory_, quiet);
    const Cleanup end([&] { copy->Kill(); });
    copy->Restore();
    return FetchWritableLayer(copy->serial_port_, directory_, spec_.limits, kGuestTimeout);
  }();
  use({packed.tar.get(), "", packed.backend_paths});
}

// Returns a paused copy. `saved` is a directory with a disk and the saved state that matches it.
std::unique_ptr<VmMachine> VmMachine::CopyFrom(const Path& saved, const MachineSpec& spec) const {
  Identity identity = identity_;
  identity.name = RandomHex(8);
  auto copy = std::make_unique<VmMachine>(host_, directory_.parent_path(), identity, spec);
  CopyImage(saved / "disk", copy->directory_ / "disk");
  create_hard_link(saved / "state", copy->directory_ / "state");
  if (agent()->blames_sandbox()) copy->agent()->BlameErrorsOnSandbox();
  copy->written_name_files_ = written_name_files_;
  return copy;
}

std::vector<std::unique_ptr<Machine>> VmMachine::Fork(const MachineSpec& spec, size_t count) {
  RequireGuest();
  const Path snapshot = directory_ / "fork";
  const Cleanup discard([&] { RemoveTree(snapshot); });
  const Path source = paused() ? directory_ : snapshot;
  if (!paused()) {
    MakeDirectories(snapshot);
    const Cleanup thaw([this] { Thaw(); });
    Freeze(/*drop_caches=*/false);
    const Cleanup keep_running([this] { Continue(); });
    qemu()->Save(snapshot / "state", identity_.hardware.ram_bytes);
    CopyImage(directory_ / "disk", snapshot / "disk");
  }
  std::vector<std::unique_ptr<Machine>> copies(count);
  ParallelFor(count, CoreCount(), [&](size_t i) {
    std::unique_ptr<VmMachine> copy = CopyFrom(source, spec);
    copy->Resume();
    if (has_agent()) copy->agent()->Call(agent::Disown{}, GiveUpAfter(kGuestTimeout));
    copies[i] = std::move(copy);
  });
  return copies;
}

void VmMachine::Export(const Path& directory) {
  for (const char* name : kSavedFiles) create_hard_link(directory_ / name, directory / name);
}

void VmMachine::Import(const Path& directory) {
  for (const char* name : kSavedFiles) {
    Sync(directory / name);
    rename(directory / name, directory_ / name);
  }
  Sync(directory_);
  // This node's QEMU or processor may refuse the state. Try it now, while the source node still has
  // the original.
  LoadState();
  SetQemu(nullptr, "");
}

void VmMachine::PublishProfile() {
  if (qemu()) host_.layers.PublishProfile(lease_);
}

void VmMachine::Kill() {
  std::unique_lock lock(mutex_);
  killed_ = true;
  lock.unlock();
  agent()->Close("the sandbox was removed");
  serial_port_.Detach();
  if (qemu()) qemu()->container().Kill();
}

}  // namespace dsec
