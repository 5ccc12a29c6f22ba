// Tracks how often this node has used each environment, and which layers it used recently.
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

// Returns a 32-bit hash of a layer, for uses where a rare collision does no harm.
uint32_t LayerHash(const LayerRef& layer);

// The counts are saved in a file that `dsec-sync --from-file` can read. Safe for concurrent use.
class UseCounts {
 public:
  explicit UseCounts(Path file);

  void Count(const std::string& environment, const std::vector<LayerRef>& layers);
  // Marks layers as recently used without counting a use, for a sandbox that was counted before.
  void Touch(const std::vector<LayerRef>& layers);

  std::map<std::string, uint64_t> counts() const;
  // Returns the LayerHash() of each recently used layer, sorted.
  std::vector<uint32_t> RecentLayers() const;
  // Writes the file now, without waiting for the background thread.
  void Save();

 private:
  const Path file_;
  mutable std::mutex mutex_;  // Guards the four members below.
  std::map<std::string, uint64_t> counts_;
  bool saved_ = true;
  uint64_t touches_ = 0;
  std::unordered_map<uint32_t, uint64_t> last_touches_;
  std::jthread saver_;
};

}  // namespace dsec
