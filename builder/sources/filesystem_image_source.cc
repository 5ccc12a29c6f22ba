// An EROFS image is read by mounting it, so every layout and compression that the kernel supports
// works. The mount is detached: no other process sees it, and it disappears when this process ends.

#include <sys/mount.h>
#include <unistd.h>

#include <optional>

#include "base/loop.h"
#include "builder/sources/disk_reader.h"
#include "builder/sources/sources.h"
#include "layerstore/format/erofs_format.h"

namespace dsec {
namespace {

constexpr int kLargestBlockBits = 16;

std::optional<erofs::Superblock> ReadSuperblock(int file) {
  // Rule out a tar first, since a file inside it could put EROFS's magic at the superblock's
  // offset.
  char tar_magic[5] = {};
  erofs::Superblock super{};
  if (pread(file, tar_magic, sizeof tar_magic, kTarMagicOffset) < 0 ||
      std::string_view(tar_magic, sizeof tar_magic) == kTarMagic ||
      pread(file, &super, sizeof super, erofs::kSuperblockOffset) != sizeof super ||
      super.magic != erofs::kMagic) {
    return std::nullopt;
  }
  return super;
}

// Refuses an image that has external data or is truncated. The kernel would mount either, and could
// then return wrong bytes without an error.
void CheckIsWhole(const erofs::Superblock& super, uint64_t size) {
  if ((super.incompatible_features & erofs::kIncompatibleDeviceTable) != 0 &&
      super.extra_devices > 0) {
    Fail("this EROFS image keeps its data in other files; make it without --blobdev");
  }
  if (super.block_bits > kLargestBlockBits || size < uint64_t{super.block_count}
                                                         << super.block_bits) {
    Fail(ErrorKind::kDamaged, "this EROFS image is damaged or cut short; make or copy it again");
  }
}

[[noreturn]] void FailMount() {
  if (errno == EPERM) {
    Fail("reading an EROFS image needs root (CAP_SYS_ADMIN); run this with sudo");
  }
  if (errno == ENODEV) Fail("this kernel has no EROFS; run `modprobe erofs`");
  const Error error = SystemError(errno, "cannot mount this EROFS image");
  Fail("{}; `dmesg` has the kernel's reason", error.what());
}

// Returns an empty Fd if the kernel needs a block device. It does before Linux 6.12, and for a file
// on tmpfs.
Fd MountImage(int source) {
  const Fd context(fsopen("erofs", FSOPEN_CLOEXEC));
  if (!context ||
      fsconfig(context.get(), FSCONFIG_SET_STRING, "source", PathOfFd(source).c_str(), 0) != 0 ||
      fsconfig(context.get(), FSCONFIG_SET_FLAG, "ro", nullptr, 0) != 0 ||
      fsconfig(context.get(), FSCONFIG_CMD_CREATE, nullptr, nullptr, 0) != 0) {
    if (errno == ENOTBLK) return {};
    FailMount();
  }
  Fd mount(fsmount(context.get(), FSMOUNT_CLOEXEC,
                   MOUNT_ATTR_RDONLY | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOSUID | MOUNT_ATTR_NOEXEC));
  if (!mount) FailMount();
  return mount;
}

}  // namespace

bool IsErofsImage(int file) { return ReadSuperblock(file).has_value(); }

void ReadErofsImage(int file, const SourceSink& sink) {
  struct stat status{};
  Check(fstat(file, &status), "cannot examine the image");
  CheckIsWhole(ReadSuperblock(file).value_or(erofs::Superblock{}),
               Check(lseek(file, 0, SEEK_END), "cannot find the image's size"));
  Fd mount = MountImage(file);
  if (!mount) {
    const Loop loop = AttachLoop(file);
    if (!loop.device) FailErrno("cannot set up a loop device");
    mount = MountImage(loop.device.get());
  }
  if (!mount) Fail("the kernel takes this EROFS image neither as a file nor as a loop device");
  ReadDirectory(PathOfFd(mount.get()), sink);
  CheckUnchanged(file, status);
}

}  // namespace dsec
