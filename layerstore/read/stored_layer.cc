#include "layerstore/read/stored_layer.h"

#include <algorithm>

#include "base/error.h"
#include "base/thread_pool.h"
#include "layerstore/format/keys.h"
#include "layerstore/format/sha256.h"
#include "layerstore/read/layer_objects.h"

namespace dsec {
namespace {

constexpr size_t kLayersAtOnce = 16;

constexpr size_t kCachedLayers = 64;

using Layers = std::vector<std::shared_ptr<const StoredLayer>>;

Layers LoadAll(LayerCache& cache, const std::vector<LayerRef>& names) {
  Layers layers(names.size());
  ParallelFor(names.size(), kLayersAtOnce, [&](size_t i) { layers[i] = cache.Get(names[i]); });
  return layers;
}

// A cached layer may have been loaded under another name, and so as another kind.
std::vector<TreeLayer> ViewsOf(const Layers& layers, const std::vector<LayerRef>& names) {
  std::vector<TreeLayer> views;
  views.reserve(layers.size());
  for (size_t i = 0; i < layers.size(); ++i) {
    views.push_back({names[i], &layers[i]->manifest(), &layers[i]->image()});
  }
  return views;
}

}  // namespace

StoredLayer::StoredLayer(StoreList stores, LayerRef name)
    : stores_(std::move(stores)), name_(std::move(name)) {
  FromAnyStore(stores_, name_.Label(), [this](ObjectStore& store, const ReadOptions& options) {
    manifest_ = ReadManifest(store, digest(), options);
    metadata_.clear();
    CheckMetadata(manifest_,
                  StreamMetadata(store, digest(), options,
                                 [this](std::string_view piece) { metadata_ += piece; }));
    image_.emplace(metadata_);
    store_ = &store;
  });
  std::ranges::stable_partition(stores_, [this](const auto& one) { return one.get() == store_; });
}

const std::vector<Chunk>& StoredLayer::chunks() const {
  const std::scoped_lock lock(mutex_);
  if (!chunks_) {
    FromAnyStore(stores_, name_.Label(), [this](ObjectStore& store, const ReadOptions& options) {
      chunks_ = ReadChunkList(store, digest(), manifest_, options);
    });
  }
  return *chunks_;
}

const Locations& StoredLayer::locations() const {
  const std::scoped_lock lock(mutex_);
  if (!locations_) {
    FromAnyStore({stores_.front()}, name_.Label(), [this](ObjectStore& store, const ReadOptions&) {
      Locations locations = ReadLocations(store, digest());
      CheckLocations(manifest_, locations);
      locations_ = std::move(locations);
    });
  }
  return *locations_;
}

std::span<const Chunk> StoredLayer::Page(size_t page) const {
  const std::scoped_lock lock(mutex_);
  const uint32_t size = manifest_.PageSize(page);
  if (chunks_) return std::span(*chunks_).subspan(page * kChunksPerPage, size / kChunkEntrySize);
  if (!pages_.contains(page)) {
    FromAnyStore(stores_, name_.Label(), [&](ObjectStore& store, ReadOptions options) {
      options.range = {Manifest::PageOffset(page), size};
      const std::string bytes = store.Get(keys::ChunkList(digest()), options);
      if (Sha256(bytes) != manifest_.pages[page].digest) {
        Fail(ErrorKind::kDamaged, "the chunk list does not match the layer's digest");
      }
      pages_.emplace(page, manifest_.DecodePage(page, bytes));
    });
  }
  return pages_.at(page);
}

std::vector<FilePiece> StoredLayer::PiecesOf(ErofsReader::InodeNumber file) const {
  std::vector<FilePiece> pieces;
  for (const auto& [file_offset, begin, size] : image_->ExtentsOf(file)) {
    const uint64_t end = begin + size;
    const auto [first, last] = manifest_.PagesCovering(begin, end);
    for (size_t page = first; page < last; ++page) {
      const std::span<const Chunk> listed = Page(page);
      for (const Chunk& chunk : Overlapping(listed, begin, end)) {
        const uint64_t from = std::max(begin, chunk.offset);
        pieces.push_back({.offset = file_offset + (from - begin),
                          .size = static_cast<uint32_t>(std::min(end, chunk.end()) - from),
                          .offset_in_chunk = static_cast<uint32_t>(from - chunk.offset),
                          .chunk = chunk,
                          .chunk_index = page * kChunksPerPage + (&chunk - listed.data())});
      }
    }
  }
  return pieces;
}

std::shared_ptr<const Locations> StoredLayer::LocationsIn(ObjectStore& store, bool reload) const {
  const std::scoped_lock lock(by_store_mutex_);
  std::shared_ptr<const Locations>& known = by_store_[&store];
  if (!known || reload) {
    Locations locations = ReadLocations(store, digest());
    CheckLocations(manifest_, locations);
    known = std::make_shared<const Locations>(std::move(locations));
  }
  return known;
}

std::shared_ptr<const StoredLayer> LayerCache::Get(const LayerRef& name) {
  std::unique_lock lock(mutex_);
  const auto found = std::ranges::find(recent_, *name.digest(), &Slot::digest);
  const std::shared_ptr<Slot> slot = found != recent_.end() ? *found : std::make_shared<Slot>();
  if (found != recent_.end()) recent_.erase(found);
  slot->digest = *name.digest();
  recent_.push_front(slot);
  if (recent_.size() > kCachedLayers) recent_.pop_back();
  lock.unlock();
  const std::scoped_lock loading(slot->loading);
  if (!slot->layer) slot->layer = std::make_shared<StoredLayer>(stores_, name);
  return slot->layer;
}

StoredTree::StoredTree(const StoreList& stores, const Environment& environment)
    : StoredTree(*std::make_unique<LayerCache>(stores), environment) {}

StoredTree::StoredTree(LayerCache& cache, const Environment& environment)
    : layers_(LoadAll(cache, environment.layers)), merged_(ViewsOf(layers_, environment.layers)) {}

void StoredTree::LoadChunkLists() const {
  ParallelFor(layers_.size(), kLayersAtOnce, [this](size_t i) { layers_[i]->chunks(); });
}

}  // namespace dsec
