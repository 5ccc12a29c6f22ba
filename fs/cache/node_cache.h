// The node's chunk cache as readers see it: memory first, then the disk cache.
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

// All the chunks that a node has, shared by all layers. Safe for concurrent use.
//
// A fetched chunk first waits in a queue, in its stored form. It is written to the disk cache once
// arrivals pause, so that writing takes no processor time from a starting sandbox. The chunk is
// verified against its digest by the first reader or by a background thread, and never leaves the
// queue unverified. Decompressed chunks stay in memory until the kernel has read them.
class NodeCache {
 public:
  NodeCache(const Path& directory, uint64_t disk_capacity, uint64_t memory_capacity);
  ~NodeCache();

  enum class Priority { kNormal, kIdle };
  // Returns null if the node does not have the chunk. The result stays in memory for later calls.
  ChunkPtr Find(const Digest& digest, uint32_t size, Priority priority = Priority::kNormal);
  bool Contains(const Digest& digest);

  // Queues a fetched chunk, and never blocks. `checked` is the decompressed chunk, if the caller
  // has already verified it.
  void Admit(const Digest& digest, uint32_t size, std::string stored, ChunkPtr checked = nullptr);
  // Writes queued chunks to disk until the queue is within its limit. Call this after Admit().
  void LimitQueue();
  // Blocks until every chunk admitted so far is in the disk cache or has been found damaged.
  void Drain();

  // Records that `bytes` of the chunk were sent to the kernel. Once the kernel has the whole chunk,
  // the copy in memory is dropped.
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

  ChunkPtr Expand(Arrival& arrival, Priority priority);
  void KeepInMemory(const Digest& digest, ChunkPtr chunk);
  void Check(Arrival& arrival, Priority priority);
  void CheckAtIdlePriority();
  void WriteWhenQuiet();
  // Both require mutex_. WriteOldest() releases it while writing.
  void WriteOldest(std::unique_lock<std::mutex>& lock);
  void Drop(std::list<InMemory>::iterator entry);

  ChunkCache disk_;
  const uint64_t memory_capacity_;

  std::mutex mutex_;           // Guards all below but the pool.
  std::list<InMemory> order_;  // Oldest first.
  std::unordered_map<Digest, std::list<InMemory>::iterator> in_memory_;
  uint64_t memory_used_ = 0;

  std::deque<std::shared_ptr<Arrival>> queue_;
  // arrivals_ and tickets_ also include the chunks that have left the queue and are being written.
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
