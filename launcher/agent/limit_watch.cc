#include "launcher/agent/limit_watch.h"

#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>

#include "launcher/limits/cgroup_tree.h"

namespace dsec::agent {
namespace {

// Faster than any program can write into the page cache.
constexpr uint64_t kFastestBytesPerMillisecond = 4 * kMiB;
constexpr Duration kShortestPause(2);
constexpr Duration kLongestPause(1000);
// The time between memory samples is the job's age divided by this, within the two bounds below.
constexpr int kLooksInAge = 8;
constexpr Duration kShortestMemoryPause(10);
constexpr Duration kLongestMemoryPause(250);

uint64_t CountIn(const Fd& file, std::string_view name) {
  char text[512];
  const ssize_t size = pread(file.get(), text, sizeof text, 0);
  return size > 0 ? FindCount(std::string_view(text, size), name).value_or(0) : 0;
}

uint64_t Kills(const Resources& around) { return CountIn(around.memory_events, "oom_kill"); }
uint64_t RefusedForks(const Resources& around) { return CountIn(around.pids_events, "max"); }

}  // namespace

LimitWatch::LimitWatch(const Resources& resources)
    : resources_(resources),
      kills_(Kills(resources)),
      refused_forks_(RefusedForks(resources)),
      next_look_at_memory_(kShortestMemoryPause) {}

Duration LimitWatch::Look(Duration age) {
  if (age >= next_look_at_memory_) {
    LookAtMemory();
    next_look_at_memory_ =
        age + std::clamp(age / kLooksInAge, kShortestMemoryPause, kLongestMemoryPause);
  }
  return std::min(LookAtDisk(), next_look_at_memory_ - age);
}

void LimitWatch::LookAtMemory() {
  char text[4096];
  const std::string_view counts(
      text, std::max<ssize_t>(pread(resources_.memory_counts.get(), text, sizeof text, 0), 0));
  uint64_t held = 0;
  // cgroup v2 says "anon" where v1 says "rss".
  for (const char* name : {"anon", "rss", "shmem"}) held += FindCount(counts, name).value_or(0);
  peak_memory_bytes_ = std::max(peak_memory_bytes_, held);
}

Duration LimitWatch::LookAtDisk() {
  struct statfs disk{};
  if (disk_was_full_ || fstatfs(resources_.root.get(), &disk) != 0) return kLongestPause;
  const uint64_t free = disk.f_bavail * disk.f_bsize;
  // With less free space than this, the disk could fill between two samples, so it counts as full.
  const uint64_t margin = std::min<uint64_t>(kFastestBytesPerMillisecond * kShortestPause.count(),
                                             disk.f_blocks * disk.f_bsize / 16);
  // Overlayfs needs a few free inodes to create a single file.
  disk_was_full_ = free < margin || disk.f_ffree < 4;
  return std::clamp(Duration(free / kFastestBytesPerMillisecond), kShortestPause, kLongestPause);
}

LimitsHit LimitWatch::Finish() {
  LookAtDisk();
  return {.memory = Kills(resources_) != kills_,
          .pids = RefusedForks(resources_) != refused_forks_,
          .disk = disk_was_full_};
}

}  // namespace dsec::agent
