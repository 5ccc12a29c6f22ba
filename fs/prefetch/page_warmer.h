// Loads the pages that a trace predicts into the kernel's page cache.
#pragma once

#include <unordered_set>

#include <mutex>
#include "fs/layer/prefetcher.h"
#include "fs/prefetch/playback.h"

namespace dsec {

// Has the kernel read parts of a mounted layer, so that a job which then reads them does not wait
// for the daemon. Use one object for each trace. Safe for concurrent use.
class PageWarmer {
 public:
  // Blocks until the pages have been requested, but not until they have been read. Returns false if
  // the layer has been unmounted.
  bool Warm(const LayerMount& mount, const std::vector<Playback::Step>& steps,
            const std::vector<std::string>& paths);

 private:
  std::mutex mutex_;  // Guards borders_.
  // The device offsets at which the chunks so far begin or end.
  std::unordered_set<uint64_t> borders_;
};

}  // namespace dsec
