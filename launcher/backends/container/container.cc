#include "launcher/backends/container/container.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>

#include <linux/magic.h>
#include <linux/openat2.h>
#include <sys/statfs.h>
#include "base/files.h"
#include "base/text.h"
#include "launcher/agent/task.h"
#include "launcher/container/agent_init.h"
#include "launcher/container/file_tree.h"
#include "launcher/container/protocol.h"

namespace dsec {
namespace {

// A process that is waiting for a layer read cannot die before that read times out.
constexpr int kKillTimeoutMilliseconds = 90000;
constexpr Duration kNameFilesTimeout = std::chrono::seconds(10);
constexpr size_t kMaxHostsBytes = 4 * kMiB;
constexpr std::string_view kPolicyLineSuffix = "\t# allowlist";

struct Record {
  static constexpr ObjectType kType{"ce", "record of a container"};
  CgroupPaths cgroup;
  std::string unused;  // Part of the stored format.
  static void Fields(auto& self, auto& visit) { visit(self.cgroup, self.unused); }
};

// Returns the sandbox's /etc/hosts without the lines that an earlier policy added, or nothing if
// the file cannot be read.
std::optional<std::string> ReadOwnHosts(const std::shared_ptr<agent::Client>& client,
                                        const std::function<void()>& while_waiting) {
  agent::RunningTask read(client,
                          {.task = agent::kReadFile,
                           .target = "/etc/hosts",
                           .timeout_milliseconds = kNameFilesTimeout.count()},
                          while_waiting);
  std::string text;
  for (std::string piece; !(piece = read.Read()).empty(); text += piece) {
    if (text.size() + piece.size() > kMaxHostsBytes) return {};
  }
  if (read.Finish()) return {};
  if (text.ends_with('\n')) text.pop_back();
  std::string own;
  for (const std::string_view line : Split(text, '\n')) {
    if (!line.ends_with(kPolicyLineSuffix)) own.append(line).push_back('\n');
  }
  return own;
}

}  // namespace

Container::Container(Path directory, const CgroupPaths& cgroup, Spawner& spawner,
                     const Limits& limits)
    : directory_(std::move(directory)), remove_directory_([this] { RemoveTree(directory_); }) {
  Spawner::Spawned spawned = spawner.Spawn();
  init_ = std::move(spawned.bare);
  pid_ = spawned.pid;
  init_.AwaitReady();
  pid_namespace_ = PidNamespaceOf(std::to_string(pid_));
  MakeDirectories(directory_, 0700);
  WriteFile(directory_ / "record", EncodeSealed(Record{cgroup}));
  listener_ = ListenAt(directory_ / "socket");
  cgroup_.emplace(cgroup).Make(kFirstHostId);
  cgroup_->SetLimits(limits, CpuClass::kBestEffort);
}

Container::Container(Path directory, agent::ClientPoller& poller)
    : directory_(std::move(directory)), remove_directory_([this] { RemoveTree(directory_); }) {
  // After a power cut the record may be corrupt, but then no cgroup is left either.
  BestEffort(
      [this] { cgroup_.emplace(DecodeSealed<Record>(ReadFile(directory_ / "record")).cgroup); });
  Fd connection = ConnectTo(directory_ / "socket");
  ucred peer{};
  socklen_t size = sizeof peer;
  const bool alive = connection && cgroup_ &&
                     getsockopt(connection.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
                     peer.gid == kFirstHostId &&
                     BestEffort([&] { init_.process = OpenPidFd(pid_ = peer.pid); });
  if (alive) pid_namespace_ = PidNamespaceOf(std::to_string(pid_));
  agent_ = poller.Connect(alive ? std::move(connection) : MakeSocketPair().first);
  if (!alive) agent_->Close("the sandbox ended while no server was running");
}

Container::~Container() {
  BestEffort([this] { Kill(); });
}

bool Container::ended() const {
  pollfd process{init_.process.get(), POLLIN};
  return !init_.process || poll(&process, 1, 0) != 0;
}

void Container::Start(const std::function<void(const Path&)>& attach_root,
                      const SystemSettings& settings, const Limits& limits, CpuClass cpu_class,
                      agent::ClientPoller& poller) {
  init_.AttachRoot(attach_root, cgroup_->paths().View());
  PrepareAgent(init_.control.get(), listener_.get(), cgroup_->OpenForAgent(), settings.Named(),
               cpu_class);

  // Do the following while init is busy mounting.
  listener_.Reset();
  init_.user_namespace.Reset();
  cgroup_->SetLimits(limits, cpu_class);
  if (cpu_class == CpuClass::kLatency) {
    // Core scheduling keeps other sandboxes off the sibling hyperthread. Many kernels and machines
    // lack it, so a failure is ignored.
    prctl(PR_SCHED_CORE, PR_SCHED_CORE_CREATE, pid_, PR_SCHED_CORE_SCOPE_THREAD_GROUP, 0);
  }
  init_.AwaitReady();
  init_.staging_namespace.Reset();
  agent_ = poller.Connect(std::move(init_.control));
}

Fd Container::OpenRoot() const {
  Fd root(open(fmt::format("/proc/{}/root", pid_).c_str(), O_PATH | O_CLOEXEC));
  // If init has exited, its pid may already belong to another process.
  if (!root || ended()) Fail("the container has ended");
  return root;
}

NetworkFiles Container::ReadNetworkFiles() const {
  NetworkFiles files;
  for (const auto& usual : SystemSettings().Files()) {
    // The sandbox may have replaced anything in its /etc.
    BestEffort([&] {
      const open_how how{.flags = O_PATH | O_CLOEXEC,
                         .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
      const Fd found(static_cast<int>(syscall(SYS_openat2, OpenRoot().get(),
                                              ("/etc/" + usual.first).c_str(), &how, sizeof how)));
      struct statfs filesystem{};
      if (fstatfs(found.get(), &filesystem) != 0 || filesystem.f_type != TMPFS_MAGIC ||
          !is_regular_file(PathOfFd(found.get()))) {
        return;
      }
      std::string content = ReadFile(PathOfFd(found.get()), kMaxHostsBytes);
      files[usual.first] = std::move(content);
    });
  }
  return files;
}

NameFiles Container::SetNetwork(Networks& networks, const NetworkPolicy& policy) {
  NameFiles names = networks.Apply(
      {init_.process.get(), pid_, cgroup_->ForNetwork(), directory_ / "network"}, policy);
  ExpectNetwork(policy);
  return names;
}

void Container::CheckNetwork() const {
  // Test the flag again afterwards, because a concurrent Kill() also ends the network.
  if (needs_network_ && !cgroup_->HasNetwork() && needs_network_)
    Fail("slirp4netns, which provides the sandbox's network, has ended");
}

void Container::Kill() {
  needs_network_ = false;
  if (agent_) agent_->Close("the sandbox was removed");
  init_.staging_namespace.Reset();
  const Fd process = std::move(init_.process);
  // When pid 1 dies, the kernel kills the rest of its namespace.
  if (!process || syscall(SYS_pidfd_send_signal, process.get(), SIGKILL, nullptr, 0) != 0) return;
  pollfd ended{process.get(), POLLIN};
  TEMP_FAILURE_RETRY(poll(&ended, 1, kKillTimeoutMilliseconds));
}

void PlaceNameFiles(const std::shared_ptr<agent::Client>& client, const SystemSettings& settings,
                    const NameFiles& names, const std::function<void()>& while_waiting) {
  NetworkFiles files = settings.Files();
  if (!names.resolv_conf.empty()) files["resolv.conf"] = names.resolv_conf;
  std::string hosts = ReadOwnHosts(client, while_waiting).value_or(files["hosts"]);
  for (const std::string_view line : Split(names.hosts, '\n')) {
    if (!line.empty()) hosts += fmt::format("{}{}\n", line, kPolicyLineSuffix);
  }
  agent::RunningTask write(client,
                           {.task = agent::kPlaceFiles,
                            .files = {{.path = "/etc/hosts", .data = std::move(hosts)},
                                      {.path = "/etc/resolv.conf", .data = files["resolv.conf"]}},
                            .timeout_milliseconds = kNameFilesTimeout.count()},
                           while_waiting);
  write.Finish();
}

}  // namespace dsec
