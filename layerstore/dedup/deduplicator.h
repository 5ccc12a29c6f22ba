// Finds the chunks that a store already has, so that a writer need not store them again.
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

// One Deduplicator serves one writer, for less than kLongestBuild. It never offers a chunk in a
// pack that is condemned or known to be damaged. Safe for concurrent use.
class Deduplicator {
 public:
  // `copies` is the directory for this machine's copies of indexes. With `fresh`, nothing is found.
  Deduplicator(ChunkChecker& checker, Path copies, bool fresh = false);

  IndexLog& log() { return log_; }
  // A writer must verify a chunk with this checker before reusing it.
  ChunkChecker& checker() const { return checker_; }
  const Condemned& condemned() const { return condemned_; }

  // Learns all the chunks of the latest layer with this name. Call this before Search(), so that a
  // new version reuses the packs of its predecessor.
  void AddPredecessorOf(const LayerRef& name);
  // Records a chunk that the caller has stored, in place of any other known copy.
  void Replace(const Digest& chunk, const ChunkPlace& place);
  // Loads the index now. Otherwise Search() loads it on first use.
  void LoadIndex();

  // Looks only among the chunks that have been learned so far.
  std::optional<ChunkPlace> Find(const Digest& chunk) const;
  // Like Find(), but also consults the index. The index holds only samples, and a hit loads all the
  // chunks of that pack. A chunk that is not found may therefore be found later, after a search for
  // one of its neighbours.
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
