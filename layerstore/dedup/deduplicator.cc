#include "layerstore/dedup/deduplicator.h"

#include "base/error.h"
#include "base/thread_pool.h"
#include "layerstore/keys.h"
#include "layerstore/layer_objects.h"
#include "layerstore/refs.h"

namespace dsec {
namespace {

// A layer with one chunk from each of many packs must not take memory for all of theirs.
constexpr uint64_t kAlwaysKnown = 1 << 20;
constexpr uint64_t kKnownPerSearch = 4;

}  // namespace

void Deduplicator::AddPredecessorOf(const LayerRef& name) {
  if (fresh_ || !name.kind()) return;
  if (const auto layer = FindNewest(log_.store(), name)) BestEffort([&] { AddLayer(*layer); });
}

void Deduplicator::AddLayer(const Digest& layer) {
  ObjectStore& store = log_.store();
  const Manifest manifest = ReadManifest(store, layer);
  const std::vector<Chunk> chunks = ReadChunkList(store, layer, manifest);
  const Locations locations = ReadLocations(store, layer);
  CheckLocations(manifest, locations);
  std::vector<uint64_t> usable_sizes(locations.packs.size());
  ParallelFor(usable_sizes.size(), kObjectsAtOnce, [&](size_t i) {
    const PackId& pack = locations.packs[i];
    usable_sizes[i] = condemned_.Has(pack) ? 0 : store.Size(keys::Pack(pack)).value_or(0);
  });
  for (size_t i = 0; i < chunks.size(); ++i) {
    const auto [pack, offset, stored_size] = locations.chunks[i];
    if (offset + stored_size <= usable_sizes[pack]) Add(chunks[i].digest, locations.PlaceOf(i));
  }
}

void Deduplicator::Add(const Digest& chunk, const ChunkPlace& place) {
  const std::scoped_lock lock(mutex_);
  known_.try_emplace(chunk, place);
}

void Deduplicator::Replace(const Digest& chunk, const ChunkPlace& place) {
  const std::scoped_lock lock(mutex_);
  known_[chunk] = place;
}

void Deduplicator::LoadIndex() {
  std::call_once(refreshed_, [this] { BestEffort([this] { index_.emplace(log_, copies_); }); });
}

// The index lies at the pack's end, so reading it also shows that the pack is there and whole.
void Deduplicator::AddPack(const IndexedPack& pack) {
  const auto index = DecodeSealed<PackIndex>(log_.store().Get(
      keys::Pack(pack.id), {.range = ByteRange{pack.index_offset, pack.index_size}}));
  if (index.offset() != pack.index_offset) return;
  uint32_t offset = kHeaderSize;
  for (const PackEntry& entry : index.entries) {
    Add(entry.digest, {pack.id, offset, entry.stored_size});
    offset += entry.stored_size;
  }
}

std::optional<ChunkPlace> Deduplicator::Find(const Digest& chunk) const {
  const std::shared_lock lock(mutex_);
  const auto found = known_.find(chunk);
  return found == known_.end() ? std::nullopt : std::optional(found->second);
}

std::optional<ChunkPlace> Deduplicator::Search(const Digest& chunk) {
  std::unique_lock lock(mutex_);
  if (const auto found = known_.find(chunk); found != known_.end()) return found->second;
  if (fresh_ || known_.size() > kAlwaysKnown + kKnownPerSearch * ++searches_) return std::nullopt;
  lock.unlock();
  LoadIndex();
  const std::optional<IndexedPack> pack = index_ ? index_->Find(chunk) : std::nullopt;
  if (!pack || pack->index_size == 0 || condemned_.Has(pack->id)) return std::nullopt;
  lock.lock();
  std::once_flag& loaded = packs_[pack->id];
  lock.unlock();
  std::call_once(loaded, [&] { BestEffort([&] { AddPack(*pack); }); });
  return Find(chunk);
}

}  // namespace dsec
