#pragma once

#include <mutex>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "fs/fetch/chunk_index.h"

namespace dsec {

// Guesses which chunks a job will want after a miss, where no profile says. Programs are mapped and
// read all over, so a large file's own chunks are the best guess, the more so the more it misses.
// Small files are read with their siblings, which lie next to them on the device. A large file is
// no likelier for lying next to a miss. Safe for concurrent use.
class ReadAround {
 public:
  // `round_trip` is the plain size of what could be fetched in the time that a miss costs.
  std::vector<IndexedChunk> OnMiss(ChunkIndex& index, const IndexedChunk& missed,
                                   uint64_t round_trip, uint64_t limit);

 private:
  std::vector<IndexedChunk> Guess(ChunkIndex& index, const Chunk& missed, uint64_t round_trip,
                                  uint64_t limit);

  std::mutex mutex_;                      // Guards all below.
  std::unordered_set<uint64_t> guessed_;  // Lately, by their place in the chunk list.
  Clock::time_point guessed_since_;
  std::unordered_map<uint64_t, uint64_t>
      windows_;  // The last one of each large file, by its start.
};

}  // namespace dsec
