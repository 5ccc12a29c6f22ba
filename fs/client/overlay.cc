#include "fs/client/overlay.h"

#include <linux/capability.h>
#include <sys/fsuid.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <future>

#include "base/error.h"
#include "base/files.h"
#include "base/mount.h"
#include "base/text.h"

namespace dsec {
namespace {

void SetAttributes(const Fd& directory, const Attributes& attributes, const std::string& path) {
  const int fd = directory.get();
  Check(fchown(fd, attributes.uid, attributes.gid), "cannot set the owner of /{}", path);
  Check(fchmod(fd, attributes.mode & 07777), "cannot set the mode of /{}", path);
  for (const auto& [name, value] : attributes.xattrs) {
    Check(fsetxattr(fd, name.c_str(), value.data(), value.size(), 0),
          "cannot set the xattr {} of /{}", name, path);
  }
  const timespec time{attributes.mtime, attributes.mtime_nanoseconds};
  const timespec times[] = {time, time};
  Check(futimens(fd, times), "cannot set the time of /{}", path);
}

// Goes part by part, since a path in a layer may be longer than the kernel takes at once.
Fd MakeAndOpen(const Path& top, const std::string& path) {
  Fd directory = Open(top, O_RDONLY | O_DIRECTORY);
  for (const std::string_view part : Split(path, '/')) {
    if (part.empty()) continue;
    const Path name(part);
    if (mkdirat(directory.get(), name.c_str(), 0700) != 0 && errno != EEXIST) {
      FailErrno("cannot make /{} in {}", path, top.native());
    }
    directory = OpenAt(directory.get(), name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
  }
  return directory;
}

// Children come first, so that they disturb no parent's time and inherit no default ACL.
void WriteDirectories(const Path& top, std::span<const Composition::Directory> directories) {
  for (auto entry = directories.rbegin(); entry != directories.rend(); ++entry) {
    SetAttributes(MakeAndOpen(top, entry->path), entry->attributes, entry->path);
  }
}

void MapOwners(const Fd& mount, const OverlayPlan& plan, std::string_view what) {
  if (!plan.owners) return;
  mount_attr change{.attr_set = MOUNT_ATTR_IDMAP,
                    .userns_fd = static_cast<uint64_t>(plan.owners->user_namespace)};
  if (mount_setattr(mount.get(), "", AT_EMPTY_PATH, &change, sizeof change) != 0) {
    Fail("{}; it needs Linux 5.19 or later, and a root on ext4, XFS or Btrfs",
         SystemError(errno, fmt::format("cannot map the owners of {}", what)).what());
  }
}

// Overlayfs writes as whoever mounted it, and through a mapping only the mapped root can write.
void BecomeMappedRoot(const OwnerMapping& owners) {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  __user_cap_data_struct capabilities[2] = {};
  Check(syscall(SYS_capget, &header, capabilities), "cannot read this thread's capabilities");
  setfsgid(owners.root_gid);
  setfsuid(owners.root_uid);  // This drops some capabilities.
  Check(syscall(SYS_capset, &header, capabilities), "cannot keep this thread's capabilities");
}

[[noreturn]] void FailOverlay(const OverlayPlan& plan) {
  if (errno == ENODEV) Fail("this kernel has no overlayfs; load it with `modprobe overlay`");
  const Error error = SystemError(errno, "cannot mount the overlay");
  if (!plan.writable || error.error_number() != EINVAL) throw Error(error);
  Fail("{}; {} must be on a local filesystem such as ext4 or XFS, and not itself on an overlay",
       error.what(), plan.writable->upper.native());
}

// For a thread with a namespace of its own, with which all that it mounts there ends.
void EnterEmptyCover(const Path& directory) {
  Mount("dsec", directory, "tmpfs").Release();
  Check(chdir(directory.c_str()), "cannot enter {}", directory.native());
}

// Older kernels take only layers that are attached in the mounter's namespace. So this thread
// attaches them in one of its own, under short names, which also keeps every path of the user's out
// of the mount's options.
Fd MountInOwnNamespace(const OverlayPlan& plan, bool has_top) {
  EnterPrivateMountNamespace();
  const Fd top = has_top ? CloneMount(plan.scratch / "top") : Fd();
  Fd writable;
  if (plan.writable) {
    writable = plan.writable->disk >= 0 ? Duplicate(plan.writable->disk)
                                        : CloneMount(plan.writable->upper.parent_path());
  }
  EnterEmptyCover(plan.scratch);
  const auto attach = [&](const Fd& mount, const std::string& name, std::string_view what) {
    MapOwners(mount, plan, what);
    MakeDirectories(name);
    AttachMount(mount.get(), name);
    return name;
  };

  std::vector<std::string> lower;  // Top first.
  if (top) lower.push_back(attach(top, "top", plan.scratch.native()));
  for (size_t i = plan.layers.size(); i-- > 0;) {
    lower.push_back(attach(plan.layers[i], std::to_string(i), "a layer"));
  }
  // Without an index, writing to one of a file's hard links leaves the others as they were, as in
  // Docker. In return, the writable layer alone says all that changed.
  std::string options = "index=off,metacopy=off,xino=on,lowerdir=" + Join(lower, ":");
  if (writable) {
    attach(writable, "writable", plan.writable->upper.native());
    std::filesystem::create_symlink("writable" / plan.writable->upper.filename(), "upper");
    std::filesystem::create_symlink("writable" / plan.writable->work.filename(), "work");
    options += ",upperdir=upper,workdir=work,redirect_dir=on";
    if (!plan.writable->durable) options += ",volatile";
  }
  MakeDirectories("merged");
  if (plan.owners) BecomeMappedRoot(*plan.owners);
  if (mount(plan.source.c_str(), "merged", "overlay", writable ? 0 : MS_RDONLY, options.c_str()) !=
      0) {
    FailOverlay(plan);
  }
  if (writable && access("merged", W_OK) != 0 && errno == EROFS) {
    Fail("overlayfs cannot write in {}; check that its disk has room",
         plan.writable->upper.parent_path().native());
  }
  Fd overlay = CloneMount("merged");
  mount_attr change{.attr_set = plan.attributes};
  Check(mount_setattr(overlay.get(), "", AT_EMPTY_PATH, &change, sizeof change),
        "cannot set the mount's options");
  // The namespace goes only after this thread seems to have ended, and must not hold the overlay.
  umount2("merged", MNT_DETACH);
  return overlay;
}

// Overlayfs marks every writable layer in use, but objects to the mark only in a mount with an
// index. Such a mount, with the directory as a lower layer, changes nothing in it.
std::optional<bool> ProbeInOwnNamespace(const Path& directory, const Path& scratch) {
  EnterPrivateMountNamespace();
  const Fd probed = CloneMount(directory);
  EnterEmptyCover(scratch);
  for (const char* name : {"lower", "upper", "work", "merged"}) MakeDirectories(name);
  AttachMount(probed.get(), "lower");
  constexpr const char* kOptions = "index=on,lowerdir=lower,upperdir=upper,workdir=work";
  if (mount("dsec", "merged", "overlay", 0, kOptions) != 0)
    return errno == EBUSY ? std::optional(true) : std::nullopt;
  umount2("merged", MNT_DETACH);
  return false;
}

}  // namespace

std::optional<bool> IsWritableLayerInUse(Path directory, const Path& scratch) {
  while (!std::filesystem::is_directory(directory)) directory = directory.parent_path();
  return std::async(std::launch::async, ProbeInOwnNamespace, directory, scratch).get();
}

Fd MountOverlay(const OverlayPlan& plan) {
  MakeDirectories(plan.scratch, 0700);
  // The root's attributes come from the topmost directory. Overlayfs also wants two at least.
  const bool has_top = !plan.writable || plan.directories.size() > 1;
  if (has_top) {
    MakeDirectories(plan.scratch / "top");
    WriteDirectories(plan.scratch / "top", plan.directories);
  }
  if (plan.writable) {
    const Path& upper = plan.writable->upper;
    if (plan.writable->durable && IsWritableLayerInUse(upper, plan.scratch) == true) {
      Fail(
          "{} is, or lies in, the writable layer of another mount; unmount that, or choose another",
          upper.native());
    }
    MakeDirectories(upper);
    struct statx status{};
    Check(statx(AT_FDCWD, upper.c_str(), 0, 0, &status), "cannot examine {}", upper.native());
    if ((status.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0) {
      Fail("{} is a mount point, and overlayfs needs room beside it; give a directory inside it",
           upper.native());
    }
    if (ListDirectory(upper).empty()) WriteDirectories(upper, std::span(plan.directories).first(1));
    // So that the work directory can be found and removed, even after a reboot.
    if (plan.writable->durable) std::filesystem::create_symlink(upper, plan.scratch / "upper");
    MakeDirectories(plan.writable->work, 0700);
  }
  return std::async(std::launch::async, [&] { return MountInOwnNamespace(plan, has_top); }).get();
}

Path WritableLayerOf(const Path& scratch) {
  const Path upper = scratch / "upper";
  return is_symlink(upper) ? read_symlink(upper) : upper;
}

Path WorkDirectoryFor(const Path& upper, const std::string& lease) {
  return upper.parent_path() / (".dsec-work-" + lease);
}

}  // namespace dsec
