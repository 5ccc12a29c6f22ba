#include "layerstore/dedup/deduplicator.h"

#include "base/error.h"
#include "base/thread_pool.h"
#include "layerstore/format/keys.h"
#include "layerstore/read/layer_objects.h"
#include "layerstore/read/refs.h"

namespace dsec {
namespace {

// These bound how many chunks are remembered. A layer that shares one chunk with each of many packs
// must not fill memory with all the chunks of those packs.
constexpr uint64_t kAlwaysKnown = 1 << 20;
constexpr uint64_t kKnownPerSearch = 4;

}  // namespace

Deduplicator::Deduplicator(ChunkChecker& checker, Path copies, bool fresh)
    : checker_(checker),
      log_(checker.store()),
      condemned_(checker.store()),
      copies_(std::move(copies)),
      fresh_(fresh) {
  checker.ReadRecords();
}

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
  std::vector<uint64_t> sizes(locations.packs.size());
  ParallelFor(sizes.size(), kObjectsAtOnce,
              [&](size_t i) { sizes[i] = store.Size(keys::Pack(locations.packs[i])).value_or(0); });
  PackDamage cut_off;
  for (size_t i = 0; i < chunks.size(); ++i) {
    const ChunkPlace place = locations.PlaceOf(i);
    if (condemned_.Has(place.pack)) continue;
    if (place.offset + place.stored_size <= sizes[locations.chunks[i].pack]) {
      Add(chunks[i].digest, place);
    } else {
      cut_off[place.pack].insert(chunks[i].digest);
      checker_.NoteLost(place.pack, chunks[i].digest);
    }
  }
  RecordDamage(store, cut_off);
}

void Deduplicator::Add(const Digest& chunk, const ChunkPlace& place) {
  const std::scoped_lock lock(mutex_);
  const auto [entry, is_new] = known_.try_emplace(chunk, place);
  if (!is_new && checker_.IsDamaged(entry->second.pack)) entry->second = place;
}

void Deduplicator::Replace(const Digest& chunk, const ChunkPlace& place) {
  const std::scoped_lock lock(mutex_);
  known_[chunk] = place;
}

void Deduplicator::LoadIndex() {
  std::call_once(refreshed_, [this] { BestEffort([this] { index_.emplace(log_, copies_); }); });
}

void Deduplicator::AddPack(const IndexedPack& pack) {
  const PackIndex index = pack.ReadIndex(log_.store());
  uint32_t offset = kHeaderSize;
  for (const PackEntry& entry : index.entries) {
    Add(entry.digest, {pack.id, offset, entry.stored_size});
    offset += entry.stored_size;
  }
}

std::optional<ChunkPlace> Deduplicator::Find(const Digest& chunk) const {
  const std::shared_lock lock(mutex_);
  const auto found = known_.find(chunk);
  if (found == known_.end()) return std::nullopt;
  if (!checker_.IsDamaged(found->second.pack)) return found->second;
  checker_.NoteLost(found->second.pack, chunk);
  return std::nullopt;
}

std::optional<ChunkPlace> Deduplicator::Search(const Digest& chunk) {
  if (const auto place = Find(chunk)) return place;
  std::unique_lock lock(mutex_);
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
