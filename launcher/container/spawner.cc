#include "launcher/container/spawner.h"

#include <sys/mount.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>

#include "base/error.h"
#include "base/files.h"
#include "base/mount.h"
#include "launcher/container/agent_init.h"
#include "launcher/container/protocol.h"

namespace dsec {
namespace {

constexpr int kRequests = 3;
constexpr int kCgroup = 4;

// Drops the host's mounts. Each container copies our mounts twice, and a node may have thousands.
void LeaveHostsMounts() {
  EnterPrivateMountNamespace();
  Mount("tmpfs", "/dev", "tmpfs", 0, "mode=755").Release();
  for (const char* directory : {"/dev/dev", "/dev/proc"}) MakeDirectories(directory, 0755);
  Mount("proc", "/dev/proc", "proc").Release();
  if (chdir("/dev") != 0 || syscall(SYS_pivot_root, ".", ".") != 0 ||
      umount2(".", MNT_DETACH) != 0 || chdir("/") != 0) {
    FailErrno("cannot leave the host's mounts");
  }
}

void SpawnOne() {
  auto [bare, init] = StartContainerInit(kCgroup, SIGCHLD);
  Tell(kRequests, InitMessage::kReady, fmt::format("{} {}", init.Release(), bare.root_uid),
       {bare.control.get(), bare.process.get(), bare.user_namespace.get(),
        bare.staging_namespace.get()});
}

}  // namespace

Spawner::Spawned Spawner::Spawn() {
  const std::scoped_lock lock(mutex_);
  if (!requests_ || !Tell(requests_.get(), InitMessage::kSpawn)) {
    auto [ours, theirs] = MakeSocketPair();
    const Fd null = Open("/dev/null", O_RDWR);
    process_ = Process::Spawn({program_, "spawn"}, {.descriptors = {{STDIN_FILENO, null.get()},
                                                                    {STDOUT_FILENO, null.get()},
                                                                    {kRequests, theirs.get()},
                                                                    {kCgroup, cgroup_}},
                                                    .directory = "/",
                                                    .new_session = true});
    requests_ = std::move(ours);
    Tell(requests_.get(), InitMessage::kSpawn);
  }
  std::optional<Message> reply = ReceiveMessage(requests_.get());
  if (Is(reply, InitMessage::kFailure)) Fail("{}", reply->bytes.substr(1));
  if (!Is(reply, InitMessage::kReady))
    Fail(ErrorKind::kUnavailable, "{} has ended", program_.native());
  std::vector<Fd>& fds = reply->descriptors;
  const auto root_uid = static_cast<uid_t>(std::stoul(reply->bytes.substr(reply->bytes.find(' '))));
  return {{std::move(fds.at(0)), std::move(fds.at(1)), std::move(fds.at(2)), std::move(fds.at(3)),
           root_uid},
          std::stoi(reply->bytes.substr(1))};
}

void RunSpawner() {
  std::signal(SIGCHLD, SIG_IGN);
  for (bool first = true; ReceiveMessage(kRequests); first = false) {
    try {
      if (first) LeaveHostsMounts();
      SpawnOne();
    } catch (const Error& error) {
      Tell(kRequests, InitMessage::kFailure, error.what());
      if (first) return;
    }
  }
}

}  // namespace dsec
