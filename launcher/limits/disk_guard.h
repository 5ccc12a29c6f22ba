// Keeps the node's disk from filling up. Sandboxes' disks are sparse files whose sizes add up to
// more than the node's disk. If the node's disk filled up, every sandbox would lose writes that had
// already been acknowledged.
#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <thread>

#include "base/cleanup.h"
#include "base/fd.h"
#include "base/units.h"

namespace dsec {

// Watches the filesystem of a directory, and stops the sandbox that grows into the reserved space
// while there is still room for the others' pending writes. Safe for concurrent use.
class DiskGuard {
 public:
  explicit DiskGuard(Path directory);

  // Neither function may block, or call the DiskGuard.
  struct WatchedDisk {
    Path image;
    // Returns the bytes that are in the page cache and have not yet reached the image.
    std::function<uint64_t()> unwritten_bytes;
    std::function<void(const std::string& reason)> stop;
  };
  // Watches the disk while the result lives.
  [[nodiscard]] Cleanup Watch(WatchedDisk watched);

 private:
  struct Entry {
    WatchedDisk watched;
    // The disk's size when space began to run short, and its size at the latest check.
    std::optional<uint64_t> first_bytes;
    uint64_t last_bytes = 0;
    bool stopped = false;
  };

  // Returns how long to wait before the next check.
  Duration CheckSpace();

  const Path directory_;

  std::mutex mutex_;  // Guards the three members below.
  uint64_t last_number_ = 0;
  std::map<uint64_t, Entry> entries_;
  bool low_on_space_ = false;

  std::jthread thread_;
};

}  // namespace dsec
