// The node's chunk cache as readers see it: memory first, then the disk cache.
#pragma once

#include <list>
#include <mutex>
#include <unordered_map>

#include "fs/cache/chunk_cache.h"
#include "fs/cache/plain_chunk.h"
#include "fs/cache/write_queue.h"

namespace dsec {

// All the chunks that a node has, shared by all layers. Safe for concurrent use.
//
// A chunk that was fetched ahead is kept as it came. It is decompressed and verified against its
// digest only when Find() is first asked for it, so a wrong guess costs little processor time.
// Decompressed chunks stay in memory until the kernel has read them.
class NodeCache {
 public:
  NodeCache(const Path& directory, uint64_t disk_capacity, uint64_t memory_capacity);

  // Returns null if the node does not have the chunk. The result stays in memory for later calls.
  ChunkPtr Find(const Digest& digest, uint32_t size);
  // A chunk for which these are true may still turn out to be damaged. The second is true for a
  // chunk that has arrived lately, and never waits for the disk.
  bool Contains(const Digest& digest) { return HasRecent(digest) || disk_.Contains(digest); }
  bool HasRecent(const Digest& digest);

  // Queues a fetched chunk, and never blocks. `plain` is the decompressed chunk, if the caller has
  // already verified it.
  void Admit(const Digest& digest, uint32_t size, StoredPtr stored, ChunkPtr plain);
  // Frees memory if the queue has grown too long, which may block. Call this after Admit().
  void LimitQueue() { queue_.Limit(); }
  // Blocks until every chunk admitted so far is in the disk cache.
  void Drain() { queue_.Drain(); }

  // Records that `bytes` of the chunk were sent to the kernel. Once the kernel has the whole chunk,
  // the copy in memory is dropped.
  void NoteServed(const Digest& digest, uint32_t bytes);

  ChunkCache& disk() { return disk_; }

 private:
  struct InMemory {
    Digest digest;
    ChunkPtr chunk;
    uint32_t served = 0;
  };

  void KeepInMemory(const Digest& digest, ChunkPtr chunk);
  // Requires mutex_.
  void Drop(std::list<InMemory>::iterator entry);

  ChunkCache disk_;
  WriteQueue queue_;
  const uint64_t memory_capacity_;

  std::mutex mutex_;           // Guards all below.
  std::list<InMemory> order_;  // Oldest first.
  std::unordered_map<Digest, std::list<InMemory>::iterator> in_memory_;
  uint64_t memory_used_ = 0;
};

}  // namespace dsec
