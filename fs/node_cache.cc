#include "fs/node_cache.h"

#include "layerstore/chunk_codec.h"

namespace dsec {
namespace {

constexpr uint64_t kEntryOverhead = 256;

}  // namespace

ChunkPtr NodeCache::Find(const Digest& digest, uint32_t size) {
  {
    const std::scoped_lock lock(mutex_);
    if (const auto found = entries_.find(digest); found != entries_.end()) {
      return found->second->chunk->size == size ? found->second->chunk : nullptr;
    }
  }
  const std::optional<std::string> stored = disk_.Find(digest, size);
  if (!stored) return nullptr;
  auto chunk = std::make_shared<PlainChunk>(size, stored->size());
  if (!ExpandChunk(*stored, chunk->span())) return nullptr;
  KeepInMemory(digest, chunk);
  return chunk;
}

bool NodeCache::Contains(const Digest& digest) {
  if (const std::scoped_lock lock(mutex_); entries_.contains(digest)) return true;
  return disk_.Contains(digest);
}

void NodeCache::KeepInMemory(const Digest& digest, ChunkPtr chunk) {
  const std::scoped_lock lock(mutex_);
  if (entries_.contains(digest)) return;
  memory_used_ += chunk->size + kEntryOverhead;
  entries_[digest] = order_.insert(order_.end(), {digest, std::move(chunk)});
  while (memory_used_ > memory_capacity_) Drop(order_.begin());
}

void NodeCache::NoteServed(const Digest& digest, uint32_t bytes) {
  const std::scoped_lock lock(mutex_);
  const auto found = entries_.find(digest);
  if (found == entries_.end()) return;
  found->second->served += bytes;
  if (found->second->served >= found->second->chunk->size) Drop(found->second);
}

void NodeCache::Drop(std::list<Entry>::iterator entry) {
  memory_used_ -= entry->chunk->size + kEntryOverhead;
  entries_.erase(entry->digest);
  order_.erase(entry);
}

}  // namespace dsec
