// Limits how many packs the neighbouring chunks of a layer are scattered over.
#pragma once

#include <map>
#include <set>

#include "base/units.h"
#include "layerstore/format/locations.h"

namespace dsec {

// After many versions of a layer, neighbouring files are in many different packs, and a cold start
// needs a request for each pack. A writer therefore stores a few chunks again, so that each stretch
// of the layer uses only a few packs.
class ScatterLimit {
 public:
  // The uncompressed size of a stretch. It is about what a node fetches around one cache miss from
  // a distant store.
  static constexpr uint64_t kStretch = 6 * kMiB;
  static constexpr size_t kPacksOfStretch = 4;

  // Counts a chunk of the next stretch that the store already has.
  void Count(const ChunkPlace& place) { counted_[place.pack] += place.stored_size; }
  // Starts the counted stretch, and decides which packs it will not use.
  void Decide();
  // Whether a chunk of the current stretch should be stored again instead of reused.
  bool ShouldStoreAgain(const ChunkPlace& place) const {
    return dropped_packs_.contains(place.pack);
  }

 private:
  std::map<PackId, uint64_t> counted_;
  std::set<PackId> dropped_packs_;
  uint64_t allowance_ = 0;
};

}  // namespace dsec
