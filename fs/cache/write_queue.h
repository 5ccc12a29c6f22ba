// Holds fetched chunks until there is time to write them to the disk cache.
#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <set>
#include <unordered_map>

#include "base/fd.h"
#include "base/thread_pool.h"
#include "base/units.h"
#include "fs/cache/chunk_cache.h"
#include "fs/cache/plain_chunk.h"

namespace dsec {

// Writing a chunk to RocksDB costs more processor time than fetching and verifying it, so that is
// put off until nothing arrives or is read. Meanwhile the newest chunks wait in memory, and older
// ones in unnamed files, which cost one copy. Chunks that wait are lost if the process is killed,
// and are then fetched again. Safe for concurrent use.
class WriteQueue {
 public:
  // `directory` is for the unnamed files.
  WriteQueue(ChunkCache& disk, Path directory);
  ~WriteQueue();

  // Never blocks.
  void Add(const Digest& digest, uint32_t size, StoredPtr stored, bool verified);
  // Moves chunks out of memory until the queue is within its limits. Call this after Add().
  void Limit();
  // Blocks until every chunk added so far has been written.
  void Drain();

  bool Contains(const Digest& digest);
  // Returns null if the chunk is not here or is damaged.
  ChunkPtr Find(const Digest& digest, uint32_t size);

 private:
  struct SpillFile {
    Fd file;
    uint64_t size = 0;
  };

  // Where a chunk's stored bytes are: in `memory`, or else in `file`.
  struct Place {
    StoredPtr memory;
    std::shared_ptr<SpillFile> file;
    uint64_t offset = 0;
    uint64_t checksum = 0;
    uint32_t stored_size = 0;

    // Returns null if the file has lost the bytes.
    StoredPtr Read() const;
  };

  struct Entry {
    Digest digest;
    uint32_t size = 0;
    Place place;
    bool verified = false;
    uint64_t ticket = 0;
    Clock::time_point time = Clock::now();
  };
  using EntryPtr = std::shared_ptr<Entry>;

  void WriteWhenQuiet();
  // These require mutex_. The first two release it while they write.
  void WriteOldest(std::unique_lock<std::mutex>& lock, bool from_memory = false);
  bool SpillOldest(std::unique_lock<std::mutex>& lock);
  void Unlist(const EntryPtr& entry);

  ChunkCache& disk_;
  const Path directory_;
  const uint64_t most_spilled_;

  std::mutex mutex_;  // Guards all below but the pool, and the entries.
  // Both are oldest first.
  std::deque<EntryPtr> spilled_;
  std::deque<EntryPtr> in_memory_;
  uint64_t spilled_bytes_ = 0;
  uint64_t memory_bytes_ = 0;
  std::shared_ptr<SpillFile> spill_file_;
  // These two also have the chunks that are being spilled or written.
  std::unordered_map<Digest, EntryPtr> by_digest_;
  std::set<uint64_t> tickets_;
  uint64_t last_ticket_ = 0;
  Clock::time_point last_use_;
  std::condition_variable changed_;
  bool writing_ = false;
  bool stopping_ = false;

  ThreadPool writer_{1};
};

}  // namespace dsec
