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

// Opens one component at a time, since a path in a layer may be longer than PATH_MAX.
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

void MapOwners(const Fd& mount, const OverlayPlan& plan, std::string_view what) {
  if (!plan.owners) return;
  mount_attr change{.attr_set = MOUNT_ATTR_IDMAP,
                    .userns_fd = static_cast<uint64_t>(plan.owners->user_namespace)};
  if (mount_setattr(mount.get(), "", AT_EMPTY_PATH, &change, sizeof change) != 0) {
    Fail("{}; it needs Linux 5.19 or later, and a root on ext4, XFS or Btrfs",
         SystemError(errno, fmt::format("cannot map the owners of {}", what)).what());
  }
}

// Overlayfs writes with the credentials of the thread that mounted it. On an id-mapped mount, those
// must be the credentials of the mapped root user.
void BecomeMappedRoot(const OwnerMapping& owners) {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  __user_cap_data_struct capabilities[2] = {};
  Check(syscall(SYS_capget, &header, capabilities), "cannot read this thread's capabilities");
  setfsgid(owners.root_gid);
  setfsuid(owners.root_uid);  // This drops some capabilities, which the next line restores.
  Check(syscall(SYS_capset, &header, capabilities), "cannot keep this thread's capabilities");
}

[[noreturn]] void FailOverlay(const OverlayPlan& plan) {
  if (errno == ENODEV) Fail("this kernel has no overlayfs; load it with `modprobe overlay`");
  const Error error = SystemError(errno, "cannot mount the overlay");
  if (!plan.writable || error.error_number() != EINVAL) throw Error(error);
  Fail("{}; {} must be on a local filesystem such as ext4 or XFS, and not itself on an overlay",
       error.what(), plan.writable->upper.native());
}

// Mounts an empty tmpfs over `directory` and enters it. The thread must have its own mount
// namespace, so that everything mounted there disappears with the thread.
void EnterEmptyTmpfs(const Path& directory) {
  Mount("dsec", directory, "tmpfs").Release();
  Check(chdir(directory.c_str()), "cannot enter {}", directory.native());
}

// Older kernels accept only layers that are attached in the mounter's namespace. This thread
// therefore attaches them in a private namespace, under short names. That also keeps the user's
// paths out of the mount options.
Fd MountInOwnNamespace(const OverlayPlan& plan, bool has_top) {
  EnterPrivateMountNamespace();
  const Fd top = has_top ? CloneMount(plan.scratch / "top") : Fd();
  Fd writable;
  if (plan.writable) {
    writable = plan.writable->disk >= 0 ? Duplicate(plan.writable->disk)
                                        : CloneMount(plan.writable->upper.parent_path());
  }
  EnterEmptyTmpfs(plan.scratch);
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
  // With index=off, writing to one of a file's hard links leaves the others unchanged, as in
  // Docker. The benefit is that the writable layer alone describes every change.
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
  // The namespace is destroyed some time after this thread has been joined, and must not keep the
  // overlay alive until then.
  umount2("merged", MNT_DETACH);
  return overlay;
}

// Overlayfs marks every writable layer as in use, but checks for the mark only when mounting with
// index=on. A trial mount with `directory` as its lower layer thus detects the mark, and changes
// nothing in the directory.
std::optional<bool> ProbeInOwnNamespace(const Path& directory, const Path& scratch) {
  EnterPrivateMountNamespace();
  const Fd probed = CloneMount(directory);
  EnterEmptyTmpfs(scratch);
  for (const char* name : {"lower", "upper", "work", "merged"}) MakeDirectories(name);
  AttachMount(probed.get(), "lower");
  constexpr const char* kOptions = "index=on,lowerdir=lower,upperdir=upper,workdir=work";
  if (mount("dsec", "merged", "overlay", 0, kOptions) != 0)
    return errno == EBUSY ? std::optional(true) : std::nullopt;
  umount2("merged", MNT_DETACH);
  return false;
}

}  // namespace

// Children are written first, so that they neither change a parent's time nor inherit its default
// ACL.
void WriteDirectories(const Path& top, std::span<const Composition::Directory> directories) {
  for (auto entry = directories.rbegin(); entry != directories.rend(); ++entry) {
    SetAttributes(MakeAndOpen(top, entry->path), entry->attributes, entry->path);
  }
}

std::optional<bool> IsWritableLayerInUse(Path directory, const Path& scratch) {
  while (!std::filesystem::is_directory(directory)) directory = directory.parent_path();
  return std::async(std::launch::async, ProbeInOwnNamespace, directory, scratch).get();
}

Fd MountOverlay(const OverlayPlan& plan) {
  MakeDirectories(plan.scratch, 0700);
  // The root directory takes its attributes from the topmost layer. Overlayfs also requires at
  // least two layers.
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
      Fail(
          "{} is a mount point, and overlayfs needs a work directory next to it; give a directory "
          "inside it",
          upper.native());
    }
    if (ListDirectory(upper).empty()) WriteDirectories(upper, std::span(plan.directories).first(1));
    // This link lets the daemon find and remove the work directory, even after a reboot.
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
