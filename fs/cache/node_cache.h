#pragma once

#include <condition_variable>
#include <deque>
#include <list>
#include <memory>
#include <mutex>
#include <set>
#include <span>
#include <unordered_map>

#include "base/thread_pool.h"
#include "base/units.h"
#include "fs/cache/chunk_cache.h"

namespace dsec {

// A chunk's verified bytes.
struct PlainChunk {
  PlainChunk(uint32_t plain_size, size_t stored)
      : bytes(std::make_unique_for_overwrite<char[]>(plain_size)),
        size(plain_size),
        stored_size(static_cast<uint32_t>(stored)) {}

  std::span<char> span() const { return {bytes.get(), size}; }
  std::string_view view() const { return {bytes.get(), size}; }

  std::unique_ptr<char[]> bytes;
  uint32_t size;
  uint32_t stored_size;
};

using ChunkPtr = std::shared_ptr<const PlainChunk>;

// All that a node has of chunks, shared by all layers. Safe for concurrent use.
//
// A chunk that arrives waits in a queue, in its stored form, and goes to the disk cache once
// arrivals pause: a start needs the processor more. It is checked against its digest by whoever
// comes first, a reader or a spare core, and nothing leaves the queue unchecked. Plain chunks stay
// in memory until the kernel has read them.
class NodeCache {
 public:
  NodeCache(const Path& directory, uint64_t disk_capacity, uint64_t memory_capacity);
  ~NodeCache();

  enum class Pace { kNow, kSpareTime };
  // Null if the node lacks it. It stays in memory for the next call.
  ChunkPtr Find(const Digest& digest, uint32_t size, Pace pace = Pace::kNow);
  bool Contains(const Digest& digest);

  // Queues a chunk that has arrived. Never blocks. `checked` is its plain form, if the caller has
  // verified it already.
  void Admit(const Digest& digest, uint32_t size, std::string stored, ChunkPtr checked = nullptr);
  // Works on the queue while it is too long. Whoever admits calls this, and so bounds it.
  void KeepUp();
  // Returns when all that has been admitted is in the disk cache, or was found damaged.
  void Drain();

  // The kernel now has this many more of the chunk's bytes. Once it has all, ours are dropped.
  void NoteServed(const Digest& digest, uint32_t bytes);

  ChunkCache& disk() { return disk_; }

 private:
  struct Arrival {
    Digest digest;
    uint32_t size = 0;
    std::string stored;
    uint64_t ticket = 0;
    Clock::time_point time = Clock::now();
    std::atomic<bool> checked = false;
  };

  struct InMemory {
    Digest digest;
    ChunkPtr chunk;
    uint32_t served = 0;
  };

  ChunkPtr Expand(Arrival& arrival, Pace pace);
  void KeepInMemory(const Digest& digest, ChunkPtr chunk);
  void Check(Arrival& arrival, Pace pace);
  void CheckInSpareTime();
  void WriteWhenQuiet();
  // These need the lock. The first drops it meanwhile.
  void WriteOldest(std::unique_lock<std::mutex>& lock);
  void Drop(std::list<InMemory>::iterator entry);

  ChunkCache disk_;
  const uint64_t memory_capacity_;

  std::mutex mutex_;           // Guards all below but the pool.
  std::list<InMemory> order_;  // Oldest first.
  std::unordered_map<Digest, std::list<InMemory>::iterator> in_memory_;
  uint64_t memory_used_ = 0;

  std::deque<std::shared_ptr<Arrival>> queue_;
  // Both also have those that a thread has taken from the queue and not finished.
  std::unordered_map<Digest, std::shared_ptr<Arrival>> arrivals_;
  std::set<uint64_t> tickets_;
  std::deque<std::weak_ptr<Arrival>> unchecked_;
  std::condition_variable written_;
  std::condition_variable must_write_;
  uint64_t last_ticket_ = 0;
  uint64_t queued_bytes_ = 0;
  size_t checkers_ = 0;
  bool writing_ = false;
  bool stopping_ = false;

  const size_t max_checkers_;
  ThreadPool pool_;
};

}  // namespace dsec
