#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <shared_mutex>
#include <unordered_map>

#include "layerstore/dedup/index_copy.h"
#include "layerstore/format/locations.h"
#include "layerstore/read/chunk_checker.h"
#include "layerstore/records/gc_protocol.h"

namespace dsec {

// Finds chunks that a store already has, for one writer and for less than kLongestBuild. It offers
// none in a pack that is condemned, or known to be damaged. Safe for concurrent use.
class Deduplicator {
 public:
  // `copies` is where the machine keeps its copies of indexes. With `fresh`, it finds nothing.
  Deduplicator(ChunkChecker& checker, Path copies, bool fresh = false);

  IndexLog& log() { return log_; }
  // Whoever shares a chunk asks this about it first.
  ChunkChecker& checker() const { return checker_; }
  const Condemned& condemned() const { return condemned_; }

  // Learns all the chunks of the last layer of that name, wherever they lie. Call it before
  // Search(), so that a new version stays in the packs of its predecessor.
  void AddPredecessorOf(const LayerRef& name);
  // Learns of a chunk that the caller has stored, in place of any other copy.
  void Replace(const Digest& chunk, const ChunkPlace& place);
  // Search() does this when it first needs to.
  void LoadIndex();

  // Among the chunks that it has learned.
  std::optional<ChunkPlace> Find(const Digest& chunk) const;
  // Also asks the index. A chunk that is a sample there teaches it the whole of its pack, so the
  // chunks around one are found by asking again later.
  std::optional<ChunkPlace> Search(const Digest& chunk);

 private:
  void Add(const Digest& chunk, const ChunkPlace& place);
  void AddLayer(const Digest& layer);
  void AddPack(const IndexedPack& pack);

  ChunkChecker& checker_;
  IndexLog log_;
  const Condemned condemned_;
  const Path copies_;
  const bool fresh_;

  std::once_flag refreshed_;
  std::optional<IndexCopy> index_;

  mutable std::shared_mutex mutex_;  // Guards all below.
  std::unordered_map<Digest, ChunkPlace> known_;
  std::map<PackId, std::once_flag> packs_;
  uint64_t searches_ = 0;
};

}  // namespace dsec
