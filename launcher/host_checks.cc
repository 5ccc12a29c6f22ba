#include "launcher/host_checks.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <functional>
#include <map>

#include "base/error.h"
#include "base/files.h"
#include "base/mount.h"
#include "base/process.h"
#include "base/text.h"
#include "launcher/container/container.h"

namespace dsec {
namespace {

// `attempt` returns what it found, or throws.
Finding Try(const std::string& subject, Finding::Level if_it_fails, const std::string& remedy,
            const std::function<std::string()>& attempt) {
  try {
    return {Finding::Level::kOk, subject, attempt()};
  } catch (const std::exception& error) {
    // An error that knows its own remedy ends with it.
    const std::string text = error.what();
    const size_t split = text.rfind("; ");
    if (split == std::string::npos) return {if_it_fails, subject, text, remedy};
    return {if_it_fails, subject, text.substr(0, split), text.substr(split + 2)};
  }
}

std::string TryContainer() {
  Container container;
  const OwnerMapping owners = container.owners();
  container.Prepare(
      [&](const Path& place) {
        Mount("tmpfs", place, "tmpfs", MS_NODEV,
              fmt::format("uid={},gid={}", owners.root_uid, owners.root_gid))
            .Release();
      },
      {.arguments = {"never-started"}, .directory = "/", .streams = StreamLayout::kTerminal});
  return "a container starts, with all its namespaces and filesystems";
}

std::string TryIdmappedMount(Path directory) {
  while (!std::filesystem::exists(directory)) directory = directory.parent_path();
  const Container container;
  mount_attr change{.attr_set = MOUNT_ATTR_IDMAP,
                    .userns_fd = static_cast<uint64_t>(container.owners().user_namespace)};
  Check(mount_setattr(CloneMount(directory).get(), "", AT_EMPTY_PATH, &change, sizeof change),
        "cannot map owners on {}", directory.native());
  return "owners can be mapped on " + directory.native();
}

std::string TrySeccomp() {
  const pid_t pid = Check(fork(), "cannot start a process");
  if (pid == 0) {
    // Refuses one harmless call, to see the filter at work.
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

// For each controller, the directory of the cgroup that this process is in.
std::map<std::string, Path> OwnCgroups(bool unified) {
  const Path top = "/sys/fs/cgroup";
  std::map<std::string, Path> cgroups;
  const std::string memberships = ReadFile("/proc/self/cgroup");
  for (const std::string_view line : Split(memberships, '\n')) {
    const std::vector<std::string_view> fields = Split(line, ':');  // ID:CONTROLLERS:PATH
    if (fields.size() < 3 || fields[1].empty() != unified) continue;
    const Path directory = top / fields[1] / Path(line.substr(line.find(":/") + 1)).relative_path();
    const std::string names =
        unified ? ReadFile(directory / "cgroup.controllers") : std::string(fields[1]);
    for (const std::string_view name : Split(Trim(names), unified ? ' ' : ',')) {
      cgroups.emplace(name, directory);
    }
  }
  return cgroups;
}

std::string TryCgroups() {
  const bool unified = std::filesystem::exists("/sys/fs/cgroup/cgroup.controllers");
  const std::map<std::string, Path> cgroups = OwnCgroups(unified);
  for (const char* controller : {"cpu", "memory", "pids"}) {
    if (!cgroups.contains(controller)) Fail("our cgroup has no {} controller", controller);
    const Path trial = cgroups.at(controller) / ("dsec-doctor-" + RandomHex(4));
    Check(mkdir(trial.c_str(), 0700), "cannot make a cgroup in {}", trial.parent_path().native());
    Check(rmdir(trial.c_str()), "cannot remove {}", trial.native());
  }
  return fmt::format("{}, with the cpu, memory and pids controllers", unified ? "v2" : "v1");
}

}  // namespace

std::vector<Finding> CheckHost(const Path& root) {
  using enum Finding::Level;
  std::vector<Finding> findings = {
      Try("namespaces", kFailure,
          "use Linux 5.19 or later, with user, mount, pid, network, IPC, UTS and cgroup namespaces",
          TryContainer)};
  if (findings.back().level == kOk) {
    findings.push_back(Try("idmapped mounts", kFailure, "put --root on ext4, XFS or Btrfs",
                           [&] { return TryIdmappedMount(root); }));
  }
  // Sandboxes run without these two.
  findings.push_back(
      Try("seccomp", kWarning, "use a kernel with CONFIG_SECCOMP_FILTER", TrySeccomp));
  findings.push_back(Try("cgroups", kWarning,
                         "mount /sys/fs/cgroup writable, and under systemd set Delegate=yes",
                         TryCgroups));
  return findings;
}

}  // namespace dsec
