#include "layerstore/stored_layer.h"

#include "base/thread_pool.h"
#include "layerstore/layer_objects.h"

namespace dsec {
namespace {

constexpr size_t kLayersAtOnce = 16;

std::vector<std::unique_ptr<StoredLayer>> LoadAll(const StoreList& stores,
                                                  const std::vector<LayerRef>& names) {
  std::vector<std::unique_ptr<StoredLayer>> layers(names.size());
  ParallelFor(names.size(), kLayersAtOnce,
              [&](size_t i) { layers[i] = std::make_unique<StoredLayer>(stores, names[i]); });
  return layers;
}

std::vector<TreeLayer> ViewsOf(const std::vector<std::unique_ptr<StoredLayer>>& layers) {
  std::vector<TreeLayer> views;
  views.reserve(layers.size());
  for (const auto& layer : layers) {
    views.push_back({layer->name(), &layer->manifest(), &layer->image()});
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
    const StoreList own = {std::shared_ptr<ObjectStore>(stores_.front(), store_)};
    FromAnyStore(own, name_.Label(), [this](ObjectStore& store, const ReadOptions&) {
      Locations locations = ReadLocations(store, digest());
      CheckLocations(manifest_, locations);
      locations_ = std::move(locations);
    });
  }
  return *locations_;
}

StoredTree::StoredTree(const StoreList& stores, const Environment& environment)
    : layers_(LoadAll(stores, environment.layers)), merged_(ViewsOf(layers_)) {}

}  // namespace dsec
