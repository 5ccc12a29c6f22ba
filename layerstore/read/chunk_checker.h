// Checks that chunks in a store are intact, before a writer reuses them and for `verify`.
#pragma once

#include <functional>
#include <shared_mutex>
#include <span>
#include <unordered_set>
#include <vector>

#include "layerstore/format/chunk_list.h"
#include "layerstore/format/locations.h"
#include "layerstore/records/damage.h"

namespace dsec {

// An unverified statement that a store has a certain chunk at a certain place.
struct ChunkClaim {
  Digest digest;
  uint32_t size = 0;
  ChunkPlace place;
  // The chunk's plain bytes, if the caller has them. Comparing is faster than hashing.
  std::string_view plain;
};

// Returns a claim for each of a layer's chunks, in order.
std::vector<ChunkClaim> ClaimsOf(const std::vector<Chunk>& chunks, const Locations& locations);

// Which claims to check by reading. Each level includes the levels before it.
enum class Scrutiny {
  kSuspect,    // Claims in packs that are known to be damaged.
  kUnguarded,  // All claims, unless the store keeps its own checksums.
  kAll,
};

// Reads and verifies chunks in one store, and records any damage in that store. A chunk that has
// passed is not read again. Safe for concurrent use.
class ChunkChecker {
 public:
  // `on_read` is called, on any thread, with the number of stored bytes in each read.
  explicit ChunkChecker(ObjectStore& store, std::function<void(uint64_t)> on_read = nullptr)
      : store_(store), on_read_(std::move(on_read)) {}

  ObjectStore& store() const { return store_; }

  // Loads the damage that other programs have recorded in the store.
  void ReadRecords();
  // The damage that was loaded, together with the damage that this checker found.
  PackDamage damage() const;
  bool IsDamaged(const PackId& pack) const;
  // Treats a copy of a chunk as lost, without recording that in the store.
  void NoteLost(const PackId& pack, const Digest& chunk);
  void NoteMended(const PackDamage& mended);

  // Returns the indexes of the false claims, in ascending order. Throws only if the store cannot be
  // read.
  std::vector<size_t> FindFalse(std::span<const ChunkClaim> claims, Scrutiny scrutiny);

 private:
  std::string ReadAvailableBytes(const PackId& pack, const ByteRange& range);

  ObjectStore& store_;
  const std::function<void(uint64_t)> on_read_;

  mutable std::shared_mutex mutex_;  // Guards damage_ and true_claims_.
  PackDamage damage_;
  std::unordered_set<uint64_t> true_claims_;  // The fingerprints of the claims that have passed.
};

}  // namespace dsec
