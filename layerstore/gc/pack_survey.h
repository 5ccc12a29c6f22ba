// Reads the indexes of the live packs, to find dead bytes and duplicate chunks.
#pragma once

#include <map>
#include <set>
#include <unordered_map>

#include "layerstore/gc/live_packs.h"
#include "layerstore/records/damage.h"
#include "layerstore/records/gc_protocol.h"

namespace dsec {

// Memory use grows with the deduplication index and the number of duplicates, not with the number
// of chunks.
struct PackSurvey {
  // The total size of all chunks, live or dead, in each pack that a layer uses.
  std::map<PackId, uint64_t> chunk_bytes;
  PackDamage damage;
  // The copy to keep of each chunk that is live in several packs, or is lost in one.
  std::unordered_map<Digest, ChunkPlace> best_copies;
  // The packs that hold the other copies.
  std::set<PackId> redundant;

  // Finds the duplicates that a builder would find, among the packs written before `time`.
  static PackSurvey Take(ObjectStore& store, const LivePacks& live, const Condemned& condemned,
                         int64_t time);

  // The bytes of a pack's chunks that no layer uses.
  uint64_t DeadBytes(const LivePacks& live, const PackId& pack) const;
};

}  // namespace dsec
