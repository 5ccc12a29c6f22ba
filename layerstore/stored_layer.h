// Layers read straight from a store, for programs that mount nothing.
#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "layerstore/environment.h"
#include "layerstore/locations.h"
#include "layerstore/merge.h"
#include "layerstore/store_list.h"

namespace dsec {

// Safe for concurrent use.
class StoredLayer {
 public:
  // Loads the manifest and the metadata. `name` is pinned.
  StoredLayer(StoreList stores, LayerRef name);

  const LayerRef& name() const { return name_; }
  const Digest& digest() const { return *name_.digest(); }
  const Manifest& manifest() const { return manifest_; }
  const ErofsReader& image() const { return *image_; }

  // These load on first use. The locations are those of store().
  const std::vector<Chunk>& chunks() const;
  const Locations& locations() const;
  // The first of the stores that had the layer.
  ObjectStore& store() const { return *store_; }

 private:
  const StoreList stores_;
  const LayerRef name_;
  ObjectStore* store_ = nullptr;
  Manifest manifest_;
  std::string metadata_;
  std::optional<ErofsReader> image_;

  mutable std::mutex mutex_;  // Guards the two below until they are set.
  mutable std::optional<std::vector<Chunk>> chunks_;
  mutable std::optional<Locations> locations_;
};

// An environment's layers, loaded at once, and their merged tree.
class StoredTree {
 public:
  StoredTree(const StoreList& stores, const Environment& environment);

  const MergedTree& merged() const { return merged_; }
  const StoredLayer& layer(size_t index) const { return *layers_[index]; }
  size_t layer_count() const { return layers_.size(); }

 private:
  std::vector<std::unique_ptr<StoredLayer>> layers_;
  MergedTree merged_;
};

}  // namespace dsec
