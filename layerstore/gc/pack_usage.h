// Tracks which layers use which bytes of which packs.
#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <vector>

#include "layerstore/format/locations.h"

namespace dsec {

// Adjacent chunks are kept as one run, so memory use grows with how scattered the layers are, not
// with their size. The caller chooses a number for each layer.
class PackUsage {
 public:
  // Returns the size of the layer's distinct chunks. Only this function is safe for concurrent use.
  uint64_t Add(uint32_t layer, const Locations& locations);

  bool Has(const PackId& pack) const { return runs_.contains(pack); }
  uint64_t LiveBytes(const PackId& pack) const;
  std::set<uint32_t> LayersOf(const PackId& pack) const;
  // Maps the start of each run of live bytes to its end.
  std::map<uint32_t, uint32_t> LiveRuns(const PackId& pack) const;

  // Visits every live byte once, in stretches that the same layers use.
  using Visitor = std::function<void(uint64_t bytes, const std::set<uint32_t>& layers)>;
  void ForEachStretch(const Visitor& visit) const;
  void ForEachStretchOf(const PackId& pack, const Visitor& visit) const {
    Sweep(runs_.at(pack), visit);
  }

 private:
  struct Run {
    uint32_t begin;
    uint32_t end;
    uint32_t layer;
  };

  static void Sweep(const std::vector<Run>& runs, const Visitor& visit);

  std::mutex mutex_;
  std::map<PackId, std::vector<Run>> runs_;
};

}  // namespace dsec
