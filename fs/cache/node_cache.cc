#include "fs/cache/node_cache.h"

namespace dsec {
namespace {

constexpr uint64_t kEntryOverhead = 256;

}  // namespace

NodeCache::NodeCache(const Path& directory, uint64_t disk_capacity, uint64_t memory_capacity)
    : disk_(directory, disk_capacity),
      queue_(disk_, directory),
      memory_capacity_(memory_capacity) {}

ChunkPtr NodeCache::Find(const Digest& digest, uint32_t size) {
  std::unique_lock lock(mutex_);
  if (const auto found = in_memory_.find(digest); found != in_memory_.end()) {
    return found->second->chunk->bytes.size() == size ? found->second->chunk : nullptr;
  }
  lock.unlock();

  ChunkPtr chunk = queue_.Find(digest, size);
  if (!chunk) {
    disk_.Read(digest, size, [&](std::string_view stored, bool verified) {
      chunk = Unpack(stored, size, verified ? std::nullopt : std::optional(digest));
      return chunk != nullptr;
    });
  }
  if (chunk) KeepInMemory(digest, chunk);
  return chunk;
}

bool NodeCache::HasRecent(const Digest& digest) {
  if (queue_.Contains(digest)) return true;
  const std::scoped_lock lock(mutex_);
  return in_memory_.contains(digest);
}

void NodeCache::Admit(const Digest& digest, uint32_t size, StoredPtr stored, ChunkPtr plain) {
  queue_.Add(digest, size, std::move(stored), plain != nullptr);
  if (plain) KeepInMemory(digest, std::move(plain));
}

void NodeCache::KeepInMemory(const Digest& digest, ChunkPtr chunk) {
  const std::scoped_lock lock(mutex_);
  if (in_memory_.contains(digest)) return;
  memory_used_ += chunk->bytes.size() + kEntryOverhead;
  in_memory_[digest] = order_.insert(order_.end(), {digest, std::move(chunk)});
  while (memory_used_ > memory_capacity_) Drop(order_.begin());
}

void NodeCache::NoteServed(const Digest& digest, uint32_t bytes) {
  const std::scoped_lock lock(mutex_);
  const auto found = in_memory_.find(digest);
  if (found == in_memory_.end()) return;
  found->second->served += bytes;
  if (found->second->served >= found->second->chunk->bytes.size()) Drop(found->second);
}

void NodeCache::Drop(std::list<InMemory>::iterator entry) {
  memory_used_ -= entry->chunk->bytes.size() + kEntryOverhead;
  in_memory_.erase(entry->digest);
  order_.erase(entry);
}

}  // namespace dsec
