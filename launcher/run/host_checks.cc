#include "launcher/run/host_checks.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <functional>

#include "base/error.h"
#include "base/files.h"
#include "base/mount.h"
#include "base/process.h"
#include "base/units.h"
#include "launcher/container/container_init.h"
#include "launcher/limits/cgroup_tree.h"
#include "launcher/limits/disk.h"
#include "launcher/limits/disk_image.h"

namespace dsec {
namespace {

// `attempt` returns what it found, or throws.
Finding Try(const std::string& subject, Finding::Level if_it_fails, const std::string& remedy,
            const std::function<std::string()>& attempt) {
  try {
    return {Finding::Level::kOk, subject, attempt()};
  } catch (const std::exception& error) {
    return {if_it_fails, subject, error.what(), remedy};
  }
}

std::string TryContainer() {
  auto [init, process] = StartContainerInit();
  const OwnerMapping owners = init.owners();
  init.BuildPlain(
      [&](const Path& place) {
        Mount("tmpfs", place, "tmpfs", MS_NODEV,
              fmt::format("uid={},gid={}", owners.root_uid, owners.root_gid))
            .Release();
      },
      {});
  return "a container starts, with all its namespaces and filesystems";
}

std::string TryIdmappedMount(Path directory) {
  while (!std::filesystem::exists(directory)) directory = directory.parent_path();
  const auto [init, process] = StartContainerInit();
  mount_attr change{.attr_set = MOUNT_ATTR_IDMAP,
                    .userns_fd = static_cast<uint64_t>(init.owners().user_namespace)};
  Check(mount_setattr(CloneMount(directory).get(), "", AT_EMPTY_PATH, &change, sizeof change),
        "cannot map owners on {}", directory.native());
  return "owners can be mapped on " + directory.native();
}

std::string TrySeccomp() {
  const pid_t pid = Check(fork(), "cannot start a process");
  if (pid == 0) {
    // Deny one harmless call, to check that the filter takes effect.
    sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_getppid, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    const sock_fprog filter{.len = std::size(rules), .filter = rules};
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter);
    _exit(syscall(SYS_getppid) < 0 ? 0 : 1);
  }
  if (Process(pid).Wait() != 0) Fail("a filter on system calls has no effect");
  return "system calls can be filtered";
}

std::string TryCgroups() {
  const CgroupPaths own = OwnCgroup();
  for (const std::string& trial : own.Child("dsec-doctor-" + RandomHex(4)).Distinct()) {
    Check(mkdir(trial.c_str(), 0700), "cannot make the cgroup {}", trial);
    Check(rmdir(trial.c_str()), "cannot remove {}", trial);
  }
  return fmt::format("{}, with the cpu, memory and pids controllers",
                     own.IsPureV2() ? "v2" : "hybrid v1");
}

std::string TryDisk() {
  const TemporaryDirectory directory;
  FormatImage(directory.path() / "disk", 64 * kMiB);
  const Disk disk(directory.path() / "disk");
  return "ext4 mounts on a loop device";
}

std::string TryNetworkRelay() {
  const std::optional<Path> program = FindOnPath("slirp4netns");
  if (!program) Fail("slirp4netns is not on PATH");
  Open("/dev/net/tun", O_RDWR);
  return fmt::format("{} is there, and /dev/net/tun opens", program->native());
}

}  // namespace

std::vector<Finding> CheckHost(const Path& root) {
  using enum Finding::Level;
  std::vector<Finding> findings = {
      Try("namespaces", kFailure,
          "run outside any user namespace, on Linux 5.19 or later with user, mount, pid, network, "
          "IPC, UTS and cgroup namespaces",
          TryContainer)};
  if (findings.back().level == kOk) {
    findings.push_back(Try("idmapped mounts", kFailure, "put --root on ext4, XFS or Btrfs",
                           [&] { return TryIdmappedMount(root); }));
  }
  findings.push_back(
      Try("seccomp", kFailure, "use a kernel with CONFIG_SECCOMP_FILTER", TrySeccomp));
  // These are only warnings, because a plain `dsec run` works without them.
  findings.push_back(Try("disks", kWarning, "run `modprobe loop ext4`", TryDisk));
  findings.push_back(Try("cgroups", kWarning,
                         "mount /sys/fs/cgroup writable, and under systemd set Delegate=yes",
                         TryCgroups));
  findings.push_back(Try("networks", kWarning,
                         "run `apt-get install slirp4netns` and `modprobe tun`", TryNetworkRelay));
  return findings;
}

}  // namespace dsec
