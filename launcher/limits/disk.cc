#include "launcher/limits/disk.h"

#include <linux/loop.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "base/files.h"
#include "base/loop.h"
#include "base/units.h"
#include "fs/client/environment_mount.h"

namespace dsec {
namespace {

// Loop devices from this number up are removed after use, since each takes memory and a name in
// /dev.
constexpr int kKeptLoops = 128;
// A disk that has been used more than this is discarded, not wiped.
constexpr uint64_t kMaxBytesToWipe = 8 * kMiB;
constexpr uint64_t kMaxInodesToWipe = 256;
constexpr auto kLostWritesMode = std::filesystem::perms::owner_read;

Path DevicePath(int loop) { return fmt::format("/dev/loop{}", loop); }

// Opens the loop device if it is attached to `image`. It stays attached while the result is open.
Fd OpenIfOn(int loop, const Path& image) {
  Fd device(loop < 0 ? -1 : open(DevicePath(loop).c_str(), O_RDONLY | O_CLOEXEC));
  loop_info64 info{};
  struct stat file{};
  const bool same = device && ioctl(device.get(), LOOP_GET_STATUS64, &info) == 0 &&
                    stat(image.c_str(), &file) == 0 && info.lo_inode == file.st_ino &&
                    info.lo_device == file.st_dev;
  return same ? std::move(device) : Fd();
}

Fd Attach(const Path& image, int& loop) {
  const Fd file = Open(image, O_RDWR);
  // Attaching syncs the file. Sync it first, so that nobody waits for the disk under the lock
  // below.
  Check(fsync(file.get()), "cannot write {}", image.native());
  // Take turns, because the kernel offers the same free device to all concurrent callers.
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  // Direct I/O avoids a second copy of each page in the host's page cache.
  Loop attached = AttachLoop(file.get(), LoopIo::kDirect, 4096);
  if (!attached.device)
    Fail("{}; run `modprobe loop`", SystemError(errno, "cannot use loop devices").what());
  loop = attached.number;
  return std::move(attached.device);
}

}  // namespace

Disk::Disk(Path image, int loop) : image_(std::move(image)), loop_(loop) {
  Cleanup discard_new([&] {
    if (loop < 0) unlink(image_.c_str());
  });
  Fd device = OpenIfOn(loop_, image_);
  if (!device) device = Attach(image_, loop_);
  mount_ = NewMount();
  lost_writes_earlier_ = status(image_).permissions() == kLostWritesMode;
  // Without this, the first write loads the bitmap of every block group, 32 KiB for each GiB.
  BestEffort([this] { WriteFile(fmt::format("/sys/fs/ext4/loop{}/mb_prefetch", loop_), "1"); });
  discard_new.Cancel();
}

Disk::~Disk() {
  unlink(image_.c_str());
  mount_.Reset();
  if (loop_ >= kKeptLoops)
    BestEffort([this] { ioctl(Open("/dev/loop-control", O_RDWR).get(), LOOP_CTL_REMOVE, loop_); });
}

Fd Disk::NewMount() const {
  const Fd context(Check(fsopen("ext4", FSOPEN_CLOEXEC), "cannot use ext4"));
  const auto set = [&](const char* key, const char* value) {
    Check(fsconfig(context.get(), value ? FSCONFIG_SET_STRING : FSCONFIG_SET_FLAG, key, value, 0),
          "cannot set {} on a sandbox's disk", key);
  };
  set("source", DevicePath(loop_).c_str());
  // Thousands of disks are mounted and hardly used, so turn off all background I/O and read-ahead.
  for (const char* flag : {"noinit_itable", "no_prefetch_block_bitmaps", "nobarrier"})
    set(flag, nullptr);
  set("inode_readahead_blks", "0");
  set("errors", "continue");
  Check(fsconfig(context.get(), FSCONFIG_CMD_CREATE, nullptr, nullptr, 0), "cannot mount {}",
        image_.native());
  return Fd(Check(fsmount(context.get(), FSMOUNT_CLOEXEC, MOUNT_ATTR_NOATIME), "cannot mount {}",
                  image_.native()));
}

void Disk::Sync() const {
  const std::scoped_lock lock(syncing_);
  // The loss is marked in the file's mode, which needs no disk space and outlasts this process.
  if (syncfs(OpenAt(top(), ".", O_RDONLY).get()) != 0) permissions(image_, kLostWritesMode);
  if (status(image_).permissions() == kLostWritesMode) Fail("{}", kLostWrites);
}

void Disk::CheckWrites() const {
  // Ext4 counts a warning for each failed write. A sandbox can cause other warnings too, so Sync()
  // decides.
  const auto warnings = ReadFileIfExists(fmt::format("/sys/fs/ext4/loop{}/warning_count", loop_));
  if (lost_writes_earlier_ || warnings.value_or("0\n") != "0\n") Sync();
}

bool Disk::IsFull() const {
  constexpr uint64_t kNeeded = 64;
  struct statfs inside{};
  return fstatfs(top(), &inside) == 0 && (inside.f_bavail < kNeeded || inside.f_ffree < kNeeded);
}

void Disk::RemoveWorkDirectories() const {
  for (const std::string& name : ListDirectory(PathOfFd(top()))) {
    if (name != kUpperOnDisk) RemoveTree(PathOfFd(top()) / name);
  }
}

bool Disk::Wipe() const {
  struct statfs inside{};
  struct stat outside{};
  if (fstatfs(top(), &inside) != 0 || stat(image_.c_str(), &outside) != 0 ||
      inside.f_files - inside.f_ffree > kMaxInodesToWipe ||
      static_cast<uint64_t>(outside.st_blocks) * 512 > kMaxBytesToWipe) {
    return false;
  }
  return BestEffort([this] {
    CheckWrites();
    EmptyDirectory(PathOfFd(top()));
  });
}

}  // namespace dsec
