#include "launcher/container/file_tree.h"

#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <algorithm>
#include <functional>

#include "base/error.h"
#include "base/files.h"
#include "base/mount.h"
#include "launcher/agent/resources.h"
#include "launcher/container/protocol.h"

namespace dsec {
namespace {

// The staging area is mounted over /dev, which every host has and the container never needs.
const Path kStage = "/dev";

constexpr unsigned long kPlainData = MS_NOSUID | MS_NODEV | MS_NOEXEC;

struct Device {
  const char* name;
  unsigned major;
  unsigned minor;
};
constexpr Device kDevices[] = {{"null", 1, 3},   {"zero", 1, 5},    {"full", 1, 7},
                               {"random", 1, 8}, {"urandom", 1, 9}, {"tty", 5, 0}};

constexpr std::pair<const char*, const char*> kDeviceLinks[] = {
    {"/dev/fd", "/proc/self/fd"},       {"/dev/stdin", "/proc/self/fd/0"},
    {"/dev/stdout", "/proc/self/fd/1"}, {"/dev/stderr", "/proc/self/fd/2"},
    {"/dev/ptmx", "pts/ptmx"},          {"/dev/core", "/proc/kcore"},
};

// Docker's lists, plus the /proc/kpage* files, which describe every page of the machine's memory.
constexpr const char* kMaskedPaths[] = {
    "/proc/acpi",          "/proc/asound",
    "/proc/interrupts",    "/proc/kcore",
    "/proc/keys",          "/proc/kpagecgroup",
    "/proc/kpagecount",    "/proc/kpageflags",
    "/proc/latency_stats", "/proc/sched_debug",
    "/proc/scsi",          "/proc/timer_list",
    "/proc/timer_stats",   "/sys/devices/virtual/powercap",
    "/sys/firmware",
};
constexpr const char* kReadOnlyPaths[] = {"/proc/bus", "/proc/fs", "/proc/irq", "/proc/sys",
                                          "/proc/sysrq-trigger"};

void MountNew(const char* type, const Path& target, unsigned long flags,
              const std::string& options = "") {
  Check(mkdir(target.c_str(), 0755), "cannot make {}", target.native());
  Mount(type, target, type, flags, options).Release();
}

// Unlike AttachMount(), this mounts over a link instead of following it.
void Cover(const Path& target, const Fd& detached) {
  Check(move_mount(detached.get(), "", AT_FDCWD, target.c_str(), MOVE_MOUNT_F_EMPTY_PATH),
        "cannot mount on the sandbox's {}", target.native());
}

void MakeReadOnly(const Fd& detached) {
  mount_attr change{.attr_set = MOUNT_ATTR_RDONLY, .propagation = MS_PRIVATE};
  Check(mount_setattr(detached.get(), "", AT_EMPTY_PATH, &change, sizeof change),
        "cannot make the sandbox's cgroup read-only");
}

// Returns the file type at `path`, without following a link, or 0 if nothing is there.
mode_t TypeAt(const Path& path) {
  struct stat status{};
  if (lstat(path.c_str(), &status) == 0) return status.st_mode & S_IFMT;
  if (errno != ENOENT) FailErrno("cannot look at the sandbox's {}", path.native());
  return 0;
}

// Runs `make` to create `path`, and then restores the timestamps of the parent directory.
void CreateKeepingParentTimes(const Path& path, const std::function<void()>& make) {
  struct stat before{};
  Check(stat(path.parent_path().c_str(), &before), "cannot look at the sandbox's {}",
        path.native());
  make();
  const timespec times[] = {before.st_atim, before.st_mtim};
  utimensat(AT_FDCWD, path.parent_path().c_str(), times, 0);
}

// The directory gets the timestamp 0, by which MountPointsIn() knows that we made it.
void AddDirectory(const Path& path) {
  CreateKeepingParentTimes(path, [&] {
    Check(mkdir(path.c_str(), 0755), "cannot make the sandbox's {}", path.native());
  });
  const timespec times[2] = {};
  utimensat(AT_FDCWD, path.c_str(), times, 0);
}

// The files are mounted rather than written, to keep them out of the writable layer. If /etc is not
// a directory, or one of these names is a directory, the environment's version stays.
void PlaceNetworkFiles(const std::map<std::string, Fd>& files) {
  if (TypeAt("/etc") == 0) AddDirectory("/etc");
  std::error_code ignored;
  if (!std::filesystem::is_directory("/etc", ignored)) return;
  for (const auto& [name, file] : files) {
    const Path target = Path("/etc") / name;
    const mode_t type = TypeAt(target);
    if (type == 0) CreateKeepingParentTimes(target, [&] { WriteFile(target, ""); });
    if (type != S_IFDIR) Cover(target, file);
  }
}

// Programs trust /dev, /proc and /sys, so a file or link that the environment has there is removed.
void PlaceDirectory(const Path& target, const Fd& detached) {
  if (const mode_t type = TypeAt(target); type != S_IFDIR) {
    if (type != 0)
      Check(unlink(target.c_str()), "cannot replace the sandbox's {}", target.native());
    AddDirectory(target);
  }
  Cover(target, detached);
}

void PivotTo(const Path& tree) {
  // The kernel locks an inherited mount in place, so we pivot to a bind mount of it.
  Mount(tree, tree, "", MS_BIND | MS_REC).Release();
  if (chdir(tree.c_str()) != 0 || syscall(SYS_pivot_root, ".", ".") != 0 ||
      umount2(".", MNT_DETACH) != 0 || chdir("/") != 0) {
    FailErrno("cannot enter the sandbox's root");
  }
}

void PopulateDev(uint64_t shm_bytes) {
  for (const auto& [link, target] : kDeviceLinks) {
    if (symlink(target, link) != 0 && errno != EEXIST) FailErrno("cannot make {}", link);
  }
  MountNew("devpts", "/dev/pts", MS_NOSUID | MS_NOEXEC,
           fmt::format("newinstance,ptmxmode=0666,mode=0620,gid=5,max={}", agent::kMostTerminals));
  MountNew("tmpfs", "/dev/shm", kPlainData, fmt::format("mode=1777,size={}", shm_bytes));
  MountNew("mqueue", "/dev/mqueue", kPlainData);
}

// As in Docker, every user may ping and listen on a low port. These two settings belong to the
// container's own network namespace. We set them through the container's own /proc, because in a
// shared one each container would leave entries that every later one has to search.
void OpenNetworkToAllUsers() {
  BestEffort([] {
    WriteFile("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0");
    WriteFile("/proc/sys/net/ipv4/ping_group_range", "0 2147483647");
  });
}

void HideKernelInterfaces() {
  // One empty tmpfs covers all the masked directories. Every filesystem takes space in every memory
  // cgroup of the machine, so their cost grows with the square of the number of containers.
  const char* emptied = nullptr;
  for (const char* path : kMaskedPaths) {
    const mode_t type = TypeAt(path);
    if (type == S_IFDIR && emptied != nullptr) {
      Mount(emptied, path, "", MS_BIND).Release();
    } else if (type == S_IFDIR) {
      Mount("tmpfs", path, "tmpfs", MS_RDONLY | kPlainData).Release();
      emptied = path;
    }
    if (type == S_IFREG) Mount("/dev/null", path, "", MS_BIND).Release();
  }
  for (const char* path : kReadOnlyPaths) {
    if (TypeAt(path) == 0) continue;
    Mount(path, path, "", MS_BIND).Release();
    Mount("", path, "", MS_BIND | MS_REMOUNT | MS_RDONLY | kPlainData).Release();
  }
}

}  // namespace

Path StagedRoot() { return kStage / "root"; }

void StageFileTree(uid_t root_uid) {
  // Device files work only on a filesystem that the host's root user mounted.
  Mount("tmpfs", kStage, "tmpfs", MS_NOSUID,
        fmt::format("mode=755,size=64m,uid={},gid={}", root_uid, kFirstHostId))
      .Release();
  const auto hand_over = [&](int made, const Path& path, mode_t mode) {
    if (made != 0 || chown(path.c_str(), root_uid, kFirstHostId) != 0 ||
        chmod(path.c_str(), mode) != 0) {
      FailErrno("cannot make the sandbox's {}", path.filename().native());
    }
  };
  for (const Path& path : {kStage / "dev", kStage / "cgroup", StagedRoot()}) {
    hand_over(mkdir(path.c_str(), 0), path, 0755);
  }
  for (const Device& device : kDevices) {
    const Path path = kStage / "dev" / device.name;
    hand_over(mknod(path.c_str(), S_IFCHR, makedev(device.major, device.minor)), path, 0666);
  }
  // A user namespace may mount proc or sysfs only if it can already see one with no path covered.
  // The host's own mounts have covered paths under LXCFS, or in a hardened systemd unit.
  MountNew("proc", kStage / "whole-proc", kPlainData);
  MountNew("sysfs", kStage / "whole-sys", kPlainData);
}

void StageCgroups(const std::map<std::string, Fd>& mounts) {
  for (const auto& [name, mount] : mounts) {
    const Path place = kStage / "cgroup" / name;
    if (!name.empty()) Check(mkdir(place.c_str(), 0755), "cannot make {}", place.native());
    MakeReadOnly(mount);
    AttachMount(mount.get(), place);
  }
}

void EnterTree(const Path& tree, const Path& stage, const SystemSettings& settings) {
  const std::string& hostname = settings.hostname;
  Check(sethostname(hostname.data(), hostname.size()), "cannot set the sandbox's hostname");
  std::map<std::string, Fd> directories;
  for (const char* name : {"dev", "proc", "sys"}) directories[name] = CloneMount(stage / name);
  std::map<std::string, Fd> files;
  for (const auto& [name, content] : settings.Files()) {
    WriteFile(stage / name, content);
    files[name] = CloneMount(stage / name);
  }

  PivotTo(tree);
  // Do this before mounting /proc, whose links could lead to open files outside the new root.
  PlaceNetworkFiles(files);
  for (const auto& [name, detached] : directories) PlaceDirectory(Path("/") / name, detached);
  PopulateDev(settings.shm_bytes);
}

void EnterFileTree(const SystemSettings& settings) {
  Check(unshare(CLONE_NEWNS), "cannot make the sandbox's mount namespace");
  MountNew("proc", kStage / "proc", kPlainData);
  MountNew("sysfs", kStage / "sys", MS_RDONLY | kPlainData);
  const Fd cgroups(Check(open_tree(AT_FDCWD, (kStage / "cgroup").c_str(),
                                   OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE),
                         "cannot show the sandbox its cgroup"));
  MakeReadOnly(cgroups);
  EnterTree(StagedRoot(), kStage, settings);
  Cover("/sys/fs/cgroup", cgroups);
  // Forbid nested user namespaces, which would give a command every capability again. The limit
  // applies only to this container, and raising it takes a capability that commands lack.
  WriteFile("/proc/sys/user/max_user_namespaces", "0");
  OpenNetworkToAllUsers();
  HideKernelInterfaces();
}

std::vector<std::string> MountPointsIn(const Path& upper) {
  std::vector<std::string> paths = {"/dev", "/proc", "/sys"};
  const NetworkFiles files = SystemSettings().Files();
  struct stat etc{};
  if (lstat((upper / "etc").c_str(), &etc) == 0 && etc.st_mode == (S_IFDIR | 0755) &&
      etc.st_mtime == 0 && etc.st_uid == 0 && ListDirectory(upper / "etc").size() == files.size() &&
      std::ranges::all_of(files, [&](const auto& file) {
        return exists(symlink_status(upper / "etc" / file.first));
      })) {
    paths.emplace_back("/etc");
  }
  for (const auto& [name, content] : files) paths.push_back("/etc/" + name);
  return paths;
}

}  // namespace dsec
