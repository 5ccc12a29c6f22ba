#include "launcher/container/container_init.h"

#include <sched.h>
#include <unistd.h>

#include <future>

#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include "base/error.h"
#include "base/files.h"
#include "base/mount.h"
#include "launcher/agent/execute.h"
#include "launcher/agent/ulimits.h"
#include "launcher/container/agent_init.h"
#include "launcher/container/file_tree.h"
#include "launcher/container/protocol.h"

namespace dsec {
namespace {

Fd OpenOwnMountNamespace() { return Open("/proc/thread-self/ns/mnt", O_RDONLY); }

// Runs `visit`, which may move this thread to another mount namespace, and then restores the
// thread's namespace, root and working directory.
void RunAndRestoreMountNamespace(const std::function<void()>& visit) {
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

[[noreturn]] void FailWithoutIds() {
  Fail(
      "cannot give the sandbox the ids from {} up; run as the machine's own root, outside any "
      "user namespace",
      kFirstHostId);
}

// Like seteuid(), but keeps the capabilities, the parent-death signal and the dumpable flag, which
// the kernel would reset.
void SetEffectiveUser(uid_t user) {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  __user_cap_data_struct capabilities[2] = {};
  int death_signal = 0;
  const int dumpable = prctl(PR_GET_DUMPABLE);
  if (syscall(SYS_capget, &header, capabilities) != 0 ||
      prctl(PR_GET_PDEATHSIG, &death_signal) != 0 || seteuid(user) != 0 ||
      syscall(SYS_capset, &header, capabilities) != 0) {
    FailWithoutIds();
  }
  prctl(PR_SET_PDEATHSIG, death_signal);
  prctl(PR_SET_DUMPABLE, dumpable);
}

// Like fork(), but the child is pid 1 and has all capabilities in a new user namespace. The kernel
// counts that namespace's inotify instances and similar resources against the user `owner`.
pid_t ForkInit(uid_t owner, int cgroup, int exit_signal) {
  SetEffectiveUser(owner);
  const pid_t pid = ForkInto(cgroup, CLONE_NEWUSER | CLONE_NEWPID, exit_signal);
  if (pid == 0) return pid;
  const int error_number = errno;
  SetEffectiveUser(0);
  errno = error_number;
  if (pid > 0) return pid;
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

void MapIds(const Path& process, uid_t root_uid) {
  const id_t wrapped = root_uid - kFirstHostId;
  const bool mapped = BestEffort([&] {
    WriteFile(process / "uid_map", fmt::format("0 {0} {1}\n{1} {2} {3}\n", root_uid,
                                               kIdCount - wrapped, kFirstHostId, wrapped));
    WriteFile(process / "gid_map", fmt::format("0 {} {}\n", kFirstHostId, kIdCount));
  });
  if (!mapped) FailWithoutIds();
}

uid_t RandomRootUid() {
  return kFirstHostId + 1 +
         static_cast<uid_t>(std::stoul(RandomHex(4), nullptr, 16)) % (kIdCount - 1);
}

// Resets the priorities that init inherited from whoever started us. We do it from outside, because
// it takes at least the host's root user, and may fail even then.
void ResetPriorities(pid_t pid) {
  const sched_param no_priority{};
  sched_setscheduler(pid, SCHED_OTHER, &no_priority);
  setpriority(PRIO_PROCESS, pid, 0);
  // Some versions of <linux/ioprio.h> do not compile as C++.
  constexpr int kIoprioWhoProcess = 1;
  syscall(SYS_ioprio_set, kIoprioWhoProcess, pid, 0);
  BestEffort([&] { WriteFile(fmt::format("/proc/{}/oom_score_adj", pid), "0"); });
}

}  // namespace

OwnerMapping ContainerInit::owners() const {
  return {user_namespace.get(), root_uid, kFirstHostId};
}

void ContainerInit::AttachRoot(const std::function<void(const Path&)>& attach,
                               const CgroupView& cgroups) {
  std::async(std::launch::async, [&] {
    std::map<std::string, Fd> mounts;
    for (const auto& [name, directory] : cgroups) mounts[name] = CloneMount(directory);
    if (unshare(CLONE_FS) != 0 || setns(staging_namespace.get(), CLONE_NEWNS) != 0) {
      FailErrno("cannot enter the sandbox's staging area");
    }
    StageCgroups(mounts);
    attach(StagedRoot());
  }).get();
}

Message ContainerInit::AwaitReady() const { return dsec::AwaitReady(control.get()); }

void ContainerInit::BuildPlain(const std::function<void(const Path&)>& attach_root,
                               const SystemSettings& settings) {
  AttachRoot(attach_root, ViewOfOwnCgroup());
  PrepareAgent(control.get(), -1, {}, settings.Named(), CpuClass::kLatency);
  staging_namespace.Reset();
  AwaitReady();  // Init has created its namespaces.
  AwaitReady();  // Init has entered its root.
}

std::pair<ContainerInit, Process> StartContainerInit(int cgroup, int exit_signal) {
  if (geteuid() != 0) Fail("sandboxes need root; run this with sudo");
  auto sockets = MakeSocketPair();
  ContainerInit bare{.control = std::move(sockets.first), .root_uid = RandomRootUid()};
  WidenOwnUlimits();
  Process init;
  RunAndRestoreMountNamespace([&] {
    EnterPrivateMountNamespace();
    bare.staging_namespace = OpenOwnMountNamespace();
    const pid_t pid = ForkInit(bare.root_uid, cgroup, exit_signal);
    if (pid == 0) RunAgentInit(sockets.second.get());
    init = Process(pid);
    bare.process = OpenPidFd(pid);
    const Path process = fmt::format("/proc/{}", pid);
    ResetPriorities(pid);
    MapIds(process, bare.root_uid);
    bare.user_namespace = Open(process / "ns/user", O_RDONLY);
    Tell(bare.control.get(), InitMessage::kMapped);
    StageFileTree(bare.root_uid);
  });
  return {std::move(bare), std::move(init)};
}

}  // namespace dsec
