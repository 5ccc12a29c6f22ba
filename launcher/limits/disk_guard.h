// Sandboxes' disks are sparse files, and together promise more than the node's disk has. If that
// filled up, each would lose writes that it had been told were done.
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

// Stops the sandbox that grows into the reserve of a directory's filesystem, while there is still
// room for what the others have written. Safe for concurrent use.
class DiskGuard {
 public:
  explicit DiskGuard(Path directory);

  // Neither function may block, or use this object.
  struct Ward {
    Path image;
    // What is on its way to the image.
    std::function<uint64_t()> unwritten_bytes;
    std::function<void(const std::string& reason)> stop;
  };
  // While the result lives.
  [[nodiscard]] Cleanup Watch(Ward ward);

 private:
  struct Entry {
    Ward ward;
    // Its size when the disk began to run short, and at the last look since.
    std::optional<uint64_t> first_bytes;
    uint64_t last_bytes = 0;
    bool stopped = false;
  };

  // Returns how soon to look again.
  Duration Look();

  const Path directory_;

  std::mutex mutex_;  // Guards the three below.
  uint64_t last_number_ = 0;
  std::map<uint64_t, Entry> entries_;
  bool short_ = false;

  std::jthread thread_;
};

}  // namespace dsec
