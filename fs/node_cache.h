#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <span>
#include <unordered_map>

#include "fs/chunk_cache.h"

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

// All that a node has of chunks, shared by all layers: the disk cache, and in front of it plain
// chunks that wait in memory for their reader. Safe for concurrent use.
class NodeCache {
 public:
  NodeCache(const Path& directory, uint64_t disk_capacity, uint64_t memory_capacity)
      : disk_(directory, disk_capacity), memory_capacity_(memory_capacity) {}

  // Null if the node lacks it. One that came from disk stays in memory.
  ChunkPtr Find(const Digest& digest, uint32_t size);
  bool Contains(const Digest& digest);

  void KeepInMemory(const Digest& digest, ChunkPtr chunk);
  // The kernel now has this many more of the chunk's bytes. Once it has all, ours are dropped.
  void NoteServed(const Digest& digest, uint32_t bytes);

  ChunkCache& disk() { return disk_; }
  uint64_t memory_capacity() const { return memory_capacity_; }

 private:
  struct Entry {
    Digest digest;
    ChunkPtr chunk;
    uint32_t served = 0;
  };

  void Drop(std::list<Entry>::iterator entry);

  ChunkCache disk_;
  const uint64_t memory_capacity_;

  std::mutex mutex_;        // Guards all below.
  std::list<Entry> order_;  // Oldest first.
  std::unordered_map<Digest, std::list<Entry>::iterator> entries_;
  uint64_t memory_used_ = 0;
};

}  // namespace dsec
