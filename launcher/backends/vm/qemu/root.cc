#include "launcher/backends/vm/qemu/root.h"

#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "base/mount.h"
#include "launcher/backends/vm/qemu/paths.h"
#include "launcher/container/protocol.h"

namespace dsec::qemu {
namespace {

// A template's guest must see a disk at least as large as that of any VM restored from it.
constexpr uint64_t kLargestDisk = 1024 * kGiB;

// Gives QEMU access through the file's group, which unlike the user is the same in every container.
void GrantToContainer(const Path& path, mode_t mode) {
  if (chown(path.c_str(), kFirstHostId, kFirstHostId) != 0 || chmod(path.c_str(), mode) != 0) {
    FailErrno("cannot give a VM access to {}", path.native());
  }
}

void MakeDirectory(const Path& path) {
  MakeDirectories(path);
  GrantToContainer(path, 0775);
}

void AttachOnNew(const Fd& mount, const Path& path) {
  is_directory(PathOfFd(mount.get())) ? MakeDirectory(path) : WriteFile(path, "");
  AttachMount(mount.get(), path);
}

}  // namespace

Root::Root(const VmParts& parts, const Path& agent_program) : parts_(parts) {
  for (const Path path : {"/usr", "/lib", "/lib64", "/etc/ld.so.cache"}) {
    if (is_symlink(path)) {
      links_[path] = read_symlink(path);
    } else if (exists(path)) {
      Bind(path, path);
    }
  }
  Bind(kJail, agent_program);
  links_[fmt::format("{}.in", kConsolePipes)] = PathOfFd(kConsoleInput);
  links_[fmt::format("{}.out", kConsolePipes)] = PathOfFd(STDOUT_FILENO);

  if (parts.boot) {
    Bind(kKernel, parts.boot->kernel);
    Bind(kInitramfs, parts.boot->initramfs);
  }
  if (parts.ram) Bind(kRam, *parts.ram, /*writable=*/!parts.is_restored);
  if (parts.disk) {
    Bind(kDisk, *parts.disk, /*writable=*/true);
  } else {
    zeros_[kDisk] = kLargestDisk;
  }
  for (size_t slot = 0; slot < parts.hardware.layer_bytes.size(); ++slot) {
    if (slot < parts.layers.size()) {
      mounts_[LayerPath(slot)] = Duplicate(parts.layers[slot].get());
    } else {
      zeros_[LayerPath(slot)] = parts.hardware.layer_bytes[slot];
    }
  }
  if (parts.anchor) mounts_["/vm/anchor"] = Duplicate(parts.anchor.get());
  if (parts.hardware.kvm) {
    struct stat device{};
    Check(stat("/dev/kvm", &device), "cannot examine /dev/kvm");
    kvm_device_ = device.st_rdev;
  }
}

void Root::Bind(const Path& inside, const Path& outside, bool writable) {
  if (writable) GrantToContainer(outside, 0660);
  Fd mount = CloneMount(outside);
  // The kernel locks these flags when the mount enters the container's namespace.
  mount_attr change{.attr_set = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV |
                                (writable ? MOUNT_ATTR_NOEXEC : MOUNT_ATTR_RDONLY) | 0U,
                    .propagation = MS_PRIVATE};
  Check(mount_setattr(mount.get(), "", AT_EMPTY_PATH, &change, sizeof change), "cannot bind {}",
        outside.native());
  mounts_[inside] = std::move(mount);
}

void Root::AttachAt(const Path& top) const {
  const auto place = [&](const Path& inside) { return top / inside.relative_path(); };
  Mount("tmpfs", top, "tmpfs", MS_NODEV | MS_NOSUID, "size=16m").Release();
  for (const char* directory : {"/", "/etc", "/run", "/vm"}) MakeDirectory(place(directory));
  for (const auto& [path, target] : links_) create_symlink(target, place(path));
  for (const auto& [path, mount] : mounts_) AttachOnNew(mount, place(path));
  for (const auto& [path, bytes] : zeros_) {
    WriteFile(place(path), "");
    resize_file(place(path), bytes);
    GrantToContainer(place(path), 0660);
  }
  if (parts_.attach_environment) {
    MakeDirectory(place(kEnvironment));
    parts_.attach_environment(place(kEnvironment));
  }
  if (parts_.hardware.kvm) {
    const Path kvm = top.parent_path() / "dev/kvm";  // StageFileTree() puts /dev there.
    Check(mknod(kvm.c_str(), S_IFCHR, kvm_device_), "cannot give a VM /dev/kvm");
    GrantToContainer(kvm, 0660);
  }
}

}  // namespace dsec::qemu
