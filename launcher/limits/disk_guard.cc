#include "launcher/limits/disk_guard.h"

#include <sys/stat.h>

#include <algorithm>

#include "base/files.h"
#include "base/thread_pool.h"
#include "launcher/limits/cgroup_tree.h"
#include "launcher/limits/disk_image.h"

namespace dsec {
namespace {

// This is faster than writers can fill the page cache.
constexpr uint64_t kFastestBytesPerMillisecond = 4 * kMiB;
constexpr Duration kShortestPause(5);
constexpr Duration kLongestPause(500);
// Once the reserve is reached, a sandbox may still grow by the remaining space divided by this.
constexpr uint64_t kShareOfRoom = 4;

uint64_t SaturatingSubtract(uint64_t bytes, uint64_t taken) {
  return bytes - std::min(bytes, taken);
}

Duration TimeToFill(uint64_t bytes) {
  return std::clamp(Duration(bytes / kFastestBytesPerMillisecond), kShortestPause, kLongestPause);
}

uint64_t UnwrittenOnMachine() {
  const std::string counts = ReadFile("/proc/meminfo");
  return (FindCount(counts, "Dirty:").value_or(0) + FindCount(counts, "Writeback:").value_or(0)) *
         kKiB;
}

}  // namespace

DiskGuard::DiskGuard(Path directory)
    : directory_(std::move(directory)), thread_([this](const std::stop_token& stop) {
        while (!stop.stop_requested()) {
          Duration pause = kLongestPause;
          BestEffort([&] { pause = CheckSpace(); });
          SleepUnlessStopped(pause, stop);
        }
      }) {}

Cleanup DiskGuard::Watch(WatchedDisk watched) {
  const std::scoped_lock lock(mutex_);
  entries_[++last_number_] = {std::move(watched)};
  return Cleanup([this, number = last_number_] {
    const std::scoped_lock relock(mutex_);
    entries_.erase(number);
  });
}

Duration DiskGuard::CheckSpace() {
  const DiskRoom disk = RoomOn(directory_);
  // Usually the free space is far above the reserve, and no sandbox needs to be examined.
  const uint64_t slack = SaturatingSubtract(disk.free, 2 * disk.reserve + UnwrittenOnMachine());
  const std::scoped_lock lock(mutex_);
  if (std::exchange(low_on_space_, slack == 0) && !low_on_space_) {
    for (auto& [number, entry] : entries_) entry.first_bytes.reset();
  }
  if (!low_on_space_) return TimeToFill(slack);

  uint64_t room = disk.free;
  Entry* fastest_growing = nullptr;
  uint64_t most_growth = 0;
  for (auto& [number, entry] : entries_) {
    struct stat image{};
    if (stat(entry.watched.image.c_str(), &image) != 0) continue;
    uint64_t unwritten = 0;
    BestEffort([&watched = entry.watched, &unwritten] { unwritten = watched.unwritten_bytes(); });
    room = SaturatingSubtract(room, unwritten);
    const uint64_t bytes = static_cast<uint64_t>(image.st_blocks) * 512 + unwritten;
    if (!entry.first_bytes) entry.first_bytes = bytes;
    const uint64_t growth = SaturatingSubtract(bytes, *entry.first_bytes);
    if (bytes > std::exchange(entry.last_bytes, bytes) && !entry.stopped && growth > most_growth) {
      fastest_growing = &entry;
      most_growth = growth;
    }
  }
  if (room < disk.reserve && most_growth > room / kShareOfRoom) {
    fastest_growing->stopped = true;
    fastest_growing->watched.stop(fmt::format(
        "the node's disk has only {} left, and this sandbox was stopped as the one that fills it",
        FormatSize(room)));
  }
  return TimeToFill(std::max(SaturatingSubtract(room, disk.reserve), room / kShareOfRoom));
}

}  // namespace dsec
