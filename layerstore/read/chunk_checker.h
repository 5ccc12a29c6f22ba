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

// That a store has a chunk at a place.
struct ChunkClaim {
  Digest digest;
  uint32_t size = 0;
  ChunkPlace place;
  std::string_view plain;  // If the caller has the bytes. Comparing is quicker than hashing.
};

// One for each of a layer's chunks, in order.
std::vector<ChunkClaim> ClaimsOf(const std::vector<Chunk>& chunks, const Locations& locations);

// Which claims are read. Each includes those before it.
enum class Scrutiny {
  kSuspect,    // Those in packs that are known to be damaged.
  kUnguarded,  // All, unless the store guards its content.
  kAll,
};

// Reads chunks of one store to see that they are right, each once, and records the damage that it
// finds. Safe for concurrent use.
class ChunkChecker {
 public:
  // `on_read` hears of stored bytes as they are checked, on any thread.
  explicit ChunkChecker(ObjectStore& store, std::function<void(uint64_t)> on_read = nullptr)
      : store_(store), on_read_(std::move(on_read)) {}

  ObjectStore& store() const { return store_; }

  // Learns what others have recorded.
  void ReadRecords();
  // That, and what it has found itself.
  PackDamage damage() const;
  bool IsDamaged(const PackId& pack) const;
  // For a copy that its caller will not trust. It is not recorded.
  void NoteLost(const PackId& pack, const Digest& chunk);
  void NoteMended(const PackDamage& mended);

  // The indexes of the claims that are false, rising. It throws only if the store cannot be read.
  std::vector<size_t> FindFalse(std::span<const ChunkClaim> claims, Scrutiny scrutiny);

 private:
  std::string ReadWhatIsThere(const PackId& pack, const ByteRange& range);

  ObjectStore& store_;
  const std::function<void(uint64_t)> on_read_;

  mutable std::shared_mutex mutex_;  // Guards the two below.
  PackDamage damage_;
  std::unordered_set<uint64_t> true_claims_;  // Their fingerprints.
};

}  // namespace dsec
