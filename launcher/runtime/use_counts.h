#pragma once

#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <unordered_map>
#include <vector>

#include "base/fd.h"
#include "layerstore/core/names.h"

namespace dsec {

// Stands for a layer where a rare mix-up does no harm.
uint32_t LayerMark(const LayerRef& layer);

// How often this node has used each environment, and which layers it used last. The counts are in a
// file that `dsec-sync --from-file` reads. Safe for concurrent use.
class UseCounts {
 public:
  explicit UseCounts(Path file);

  void Count(const std::string& environment, const std::vector<LayerRef>& layers);
  // For a sandbox that was counted before.
  void Touch(const std::vector<LayerRef>& layers);

  std::map<std::string, uint64_t> counts() const;
  // Sorted.
  std::vector<uint32_t> RecentLayers() const;
  // Does now what would be done within a few seconds.
  void Save();

 private:
  const Path file_;
  mutable std::mutex mutex_;  // Guards the four below.
  std::map<std::string, uint64_t> counts_;
  bool saved_ = true;
  uint64_t touches_ = 0;
  std::unordered_map<uint32_t, uint64_t> last_touches_;
  std::jthread saver_;
};

}  // namespace dsec
