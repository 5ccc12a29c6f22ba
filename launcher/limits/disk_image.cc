#include "launcher/limits/disk_image.h"

#include <linux/fs.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <functional>
#include <map>
#include <mutex>

#include "base/error.h"
#include "base/files.h"
#include "base/process.h"
#include "base/text.h"
#include "base/units.h"

namespace dsec {
namespace {

constexpr size_t kBlockBytes = 4096;
constexpr size_t kMaxTemplates = 64;
constexpr uint64_t kCopiedAtOnce = 8 * kMiB;

// The blocks that are not all zeros, by offset.
using Blocks = std::map<uint64_t, std::string>;

Fd Create(const Path& image, uint64_t bytes) {
  Fd file = Open(image, O_RDWR | O_CREAT | O_TRUNC, 0600);
  Check(ftruncate(file.get(), static_cast<off_t>(bytes)), "cannot size {}", image.native());
  return file;
}

void ForEachExtent(const Fd& file, const std::function<void(off_t begin, off_t end)>& visit) {
  for (off_t begin = 0, end = 0; (begin = lseek(file.get(), end, SEEK_DATA)) >= 0;) {
    end = Check(lseek(file.get(), begin, SEEK_HOLE), "cannot find a disk's holes");
    visit(begin, end);
  }
  if (errno != ENXIO) FailErrno("cannot find a disk's holes");
}

std::string FormatProgram() {
  if (const auto found = FindOnPath("mkfs.ext4")) return *found;
  if (access("/sbin/mkfs.ext4", X_OK) == 0) return "/sbin/mkfs.ext4";
  Fail("sandboxes' disks need mkfs.ext4; run `apt-get install e2fsprogs`");
}

Blocks Format(const Path& image, uint64_t bytes) {
  const Fd file = Create(image, bytes);
  // The disk does not outlive a crash of the node, so it needs no journal or backup superblock.
  const CommandResult made =
      RunCommand({FormatProgram(), "-qF", "-b4096", "-m0", "-I256", "-i8192", "-G4096", "-O",
                  "^has_journal,^resize_inode,^metadata_csum,uninit_bg,sparse_super2", "-E",
                  "lazy_itable_init=1,nodiscard,num_backup_sb=0", image});
  if (made.status != 0) Fail("mkfs.ext4 failed: {}", Printable(Trim(made.err)));
  Blocks blocks;
  ForEachExtent(file, [&](off_t begin, off_t end) {
    for (off_t at = begin; at < end; at += kBlockBytes) {
      std::string block(kBlockBytes, '\0');
      block.resize(ReadUpToAt(file.get(), block, at, image.native()));
      if (block.find_first_not_of('\0') != std::string::npos) blocks[at] = std::move(block);
    }
  });
  return blocks;
}

}  // namespace

void FormatImage(const Path& image, uint64_t bytes) {
  static std::mutex mutex;
  static std::map<uint64_t, std::shared_ptr<const Blocks>> templates;
  std::unique_lock lock(mutex);
  if (!templates.contains(bytes)) {
    if (templates.size() >= kMaxTemplates) templates.clear();
    templates.emplace(bytes, std::make_shared<const Blocks>(Format(image, bytes)));
  }
  const std::shared_ptr<const Blocks> blocks = templates[bytes];
  lock.unlock();
  const Fd file = Create(image, bytes);
  for (const auto& [offset, block] : *blocks) {
    Check(lseek(file.get(), static_cast<off_t>(offset), SEEK_SET), "cannot seek in a disk");
    WriteAll(file.get(), block, image.native());
  }
}

bool WasUnmounted(const Path& image) {
  constexpr uint64_t kStateOffset = 1024 + 58;  // The superblock's s_state.
  char state = 0;
  BestEffort([&] { ReadUpToAt(Open(image, O_RDONLY).get(), {&state, 1}, kStateOffset, ""); });
  return state == 1;
}

DiskRoom RoomOn(const Path& path) {
  const std::filesystem::space_info disk = space(path);
  const uint64_t least = std::min<uint64_t>(128 * kMiB, disk.capacity / 4);
  return {disk.available, std::clamp<uint64_t>(disk.capacity / 256, least, 8 * kGiB)};
}

void RequireRoomOn(const Path& path) {
  const DiskRoom room = RoomOn(path);
  if (room.free >= room.reserve) return;
  Fail(ErrorKind::kUnavailable, "the node's disk has only {} free", FormatSize(room.free));
}

void CopyImage(const Path& from, const Path& to) {
  const Fd source = Open(from, O_RDONLY);
  const Fd copy = Create(to, file_size(from));
  if (ioctl(copy.get(), FICLONE, source.get()) == 0) return;
  ForEachExtent(source, [&](off_t begin, off_t end) {
    for (off_t target = begin; begin < end;) {
      RequireRoomOn(to);
      const size_t size = std::min<uint64_t>(end - begin, kCopiedAtOnce);
      if (Check(copy_file_range(source.get(), &begin, copy.get(), &target, size, 0),
                "cannot copy a disk to {}", to.native()) == 0) {
        Fail("{} shrank while it was copied", from.native());
      }
    }
  });
}

}  // namespace dsec
