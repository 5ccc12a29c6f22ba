#pragma once

#include <map>
#include <set>

#include "base/units.h"
#include "layerstore/format/locations.h"

namespace dsec {

// After many versions, neighbouring files lie in as many packs, and a cold start pays a request for
// each. So a writer stores a few chunks again, to keep each stretch of a layer in few packs.
class ScatterLimit {
 public:
  // Plain bytes. About what a node fetches around one miss on a far store.
  static constexpr uint64_t kStretch = 6 * kMiB;
  static constexpr size_t kPacksOfStretch = 4;

  // Counts a chunk of the next stretch that the store has.
  void Count(const ChunkPlace& place) { counted_[place.pack] += place.stored_size; }
  // Begins that stretch.
  void Decide();
  // For a chunk of the stretch that has begun.
  bool ShouldStoreAgain(const ChunkPlace& place) const { return left_.contains(place.pack); }

 private:
  std::map<PackId, uint64_t> counted_;
  std::set<PackId> left_;
  uint64_t allowance_ = 0;
};

}  // namespace dsec
