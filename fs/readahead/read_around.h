// Chooses which chunks to fetch around a miss when no profile predicts the job's reads.
#pragma once

#include <mutex>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "fs/fetch/chunk_index.h"

namespace dsec {

// Large files are often programs, which are mapped and read at scattered offsets. A miss in a large
// file therefore selects more of the same file, and the amount grows with each miss. Small files
// tend to be read with their siblings, which are next to them on the device, so a miss in a small
// file selects the neighbouring small files. Neighbouring large files are never selected. Safe for
// concurrent use.
class ReadAround {
 public:
  // Returns the chunks to fetch. `round_trip` is the number of decompressed bytes that could be
  // fetched in the time that one miss costs, and `limit` bounds the total.
  std::vector<IndexedChunk> OnMiss(ChunkIndex& index, const IndexedChunk& missed,
                                   uint64_t round_trip, uint64_t limit);

 private:
  std::vector<IndexedChunk> SelectChunks(ChunkIndex& index, const Chunk& missed,
                                         uint64_t round_trip, uint64_t limit);

  std::mutex mutex_;  // Guards all below.
  // The recently selected chunks, by their position in the chunk list.
  std::unordered_set<uint64_t> selected_;
  Clock::time_point selected_since_;
  // The last window size for each large file, keyed by the file's start.
  std::unordered_map<uint64_t, uint64_t> windows_;
};

}  // namespace dsec
