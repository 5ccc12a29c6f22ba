#include "launcher/container/bare_container.h"

#include <sched.h>
#include <unistd.h>

#include <future>

#include "base/error.h"
#include "base/files.h"
#include "base/mount.h"
#include "launcher/agent/execute.h"
#include "launcher/container/file_tree.h"
#include "launcher/container/protocol.h"

namespace dsec {
namespace {

Fd OpenOwnMountNamespace() { return Open("/proc/thread-self/ns/mnt", O_RDONLY); }

// Runs `visit`, which may move this thread to another mount namespace, and comes back.
void ThenComeBack(const std::function<void()>& visit) {
  const Fd home = OpenOwnMountNamespace();
  const Fd root = Open("/", O_PATH);
  const Fd directory = Open(".", O_PATH);
  const auto come_back = [&] {
    if (setns(home.get(), CLONE_NEWNS) != 0 || fchdir(root.get()) != 0 || chroot(".") != 0 ||
        fchdir(directory.get()) != 0) {
      FailErrno("cannot return to our own mount namespace");
    }
  };
  try {
    visit();
  } catch (...) {
    BestEffort(come_back);
    throw;
  }
  come_back();
}

// Like fork(), with the child as pid 1 and all-powerful in a new user namespace.
pid_t ForkInit(int cgroup, int exit_signal) {
  const pid_t pid = ForkInto(cgroup, CLONE_NEWUSER | CLONE_NEWPID, exit_signal);
  if (pid >= 0) return pid;
  if (errno == ENOSPC) {
    Fail(
        "no more namespaces are allowed; raise the sysctls user.max_user_namespaces and "
        "user.max_pid_namespaces");
  }
  if (errno == EPERM || errno == EINVAL) {
    Fail(
        "the kernel refuses a user namespace; run outside any chroot or unprivileged container, "
        "on a kernel with CONFIG_USER_NS");
  }
  FailErrno("cannot start the sandbox");
}

void MapIds(const Path& process) {
  const std::string map = fmt::format("0 {} {}\n", kFirstHostId, kIdCount);
  if (!BestEffort([&] {
        WriteFile(process / "uid_map", map);
        WriteFile(process / "gid_map", map);
      })) {
    Fail(
        "cannot give the sandbox the ids from {} up; run as the machine's own root, outside any "
        "user namespace",
        kFirstHostId);
  }
}

}  // namespace

OwnerMapping BareContainer::owners() const {
  return {user_namespace.get(), kFirstHostId, kFirstHostId};
}

void BareContainer::AttachRoot(const std::function<void(const Path&)>& attach) {
  std::async(std::launch::async, [&] {
    if (unshare(CLONE_FS) != 0 || setns(staging_namespace.get(), CLONE_NEWNS) != 0) {
      FailErrno("cannot enter the sandbox's staging area");
    }
    attach(StagedRoot());
  }).get();
}

Message BareContainer::AwaitReady() const { return dsec::AwaitReady(control.get()); }

std::pair<BareContainer, Process> StartBareContainer(void (*run)(int control), int cgroup,
                                                     int exit_signal) {
  auto sockets = MakeSocketPair();
  BareContainer bare{.control = std::move(sockets.first)};
  Process init;
  ThenComeBack([&] {
    EnterPrivateMountNamespace();
    bare.staging_namespace = OpenOwnMountNamespace();
    const pid_t pid = ForkInit(cgroup, exit_signal);
    if (pid == 0) run(sockets.second.get());
    init = Process(pid);
    bare.process = OpenPidFd(pid);
    const Path process = fmt::format("/proc/{}", pid);
    MapIds(process);
    bare.user_namespace = Open(process / "ns/user", O_RDONLY);
    Tell(bare.control.get(), Say::kMapped);
    StageFileTree();
  });
  return {std::move(bare), std::move(init)};
}

}  // namespace dsec
