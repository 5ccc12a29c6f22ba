#pragma once

#include <map>
#include <set>
#include <unordered_map>

#include "layerstore/gc/live_packs.h"
#include "layerstore/records/damage.h"
#include "layerstore/records/gc_protocol.h"

namespace dsec {

// What the live packs' own indexes show. Its memory follows the deduplication index and the
// duplicates, not the chunks.
struct PackSurvey {
  // Of each pack that a layer uses: all its chunks, live or not.
  std::map<PackId, uint64_t> chunk_bytes;
  PackDamage damage;
  // The copy to keep of each chunk that is live in several packs, or lost in one.
  std::unordered_map<Digest, ChunkPlace> best_copies;
  // The packs with the other copies.
  std::set<PackId> redundant;

  // It finds the duplicates that a builder would, in the packs that were written before `time`.
  static PackSurvey Take(ObjectStore& store, const LivePacks& live, const Condemned& condemned,
                         int64_t time);

  // The bytes of a pack's chunks that no layer uses.
  uint64_t DeadBytes(const LivePacks& live, const PackId& pack) const;
};

}  // namespace dsec
