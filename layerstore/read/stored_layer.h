// Layers read straight from a store, for programs that mount nothing.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include <deque>
#include "layerstore/backends/store_list.h"
#include "layerstore/core/environment.h"
#include "layerstore/format/locations.h"
#include "layerstore/format/merge.h"

namespace dsec {

// The part of a file that one chunk holds. Any part of the file that is in no piece is zeros.
struct FilePiece {
  uint64_t offset = 0;  // Where the piece starts in the file.
  uint32_t size = 0;
  uint32_t offset_in_chunk = 0;
  Chunk chunk;
  size_t chunk_index = 0;  // The chunk's position in the layer's chunk list.
};

// One layer's manifest, metadata and chunk list. Safe for concurrent use.
class StoredLayer {
 public:
  // Loads the manifest and the metadata. `name` must have a digest.
  StoredLayer(StoreList stores, LayerRef name);

  const LayerRef& name() const { return name_; }
  const Digest& digest() const { return *name_.digest(); }
  const Manifest& manifest() const { return manifest_; }
  std::string_view metadata() const { return metadata_; }
  const ErofsReader& image() const { return *image_; }

  // The chunk list and the locations are loaded on first use. The locations are those in store().
  const std::vector<Chunk>& chunks() const;
  const Locations& locations() const;
  // The first of the stores that had the layer.
  ObjectStore& store() const { return *store_; }

  // All of the stores, with store() first.
  const StoreList& stores() const { return stores_; }

  // Returns the file's pieces in order. Unless chunks() has been called, this loads only the pages
  // of the chunk list that it needs.
  std::vector<FilePiece> PiecesOf(ErofsReader::InodeNumber file) const;
  // Returns the chunk locations in one of stores(). They are cached, and `reload` reads them again.
  std::shared_ptr<const Locations> LocationsIn(ObjectStore& store, bool reload) const;

 private:
  std::span<const Chunk> Page(size_t page) const;

  StoreList stores_;
  const LayerRef name_;
  ObjectStore* store_ = nullptr;
  Manifest manifest_;
  std::string metadata_;
  std::optional<ErofsReader> image_;

  // Guards pages_, chunks_ and locations_. A value in them never changes once it is set.
  mutable std::mutex mutex_;
  mutable std::map<size_t, std::vector<Chunk>> pages_;
  mutable std::optional<std::vector<Chunk>> chunks_;
  mutable std::optional<Locations> locations_;

  mutable std::mutex by_store_mutex_;
  mutable std::map<const ObjectStore*, std::shared_ptr<const Locations>> by_store_;
};

// Keeps the most recently used layers loaded, for a command that works on many environments. Safe
// for concurrent use.
class LayerCache {
 public:
  explicit LayerCache(StoreList stores) : stores_(std::move(stores)) {}

  std::shared_ptr<const StoredLayer> Get(const LayerRef& name);

 private:
  struct Slot {
    Digest digest;
    std::mutex loading;
    std::shared_ptr<const StoredLayer> layer;
  };

  const StoreList stores_;
  std::mutex mutex_;
  std::deque<std::shared_ptr<Slot>> recent_;  // Newest first.
};

// An environment's layers, loaded in parallel, and their merged tree.
class StoredTree {
 public:
  StoredTree(const StoreList& stores, const Environment& environment);
  StoredTree(LayerCache& cache, const Environment& environment);

  const MergedTree& merged() const { return merged_; }
  const StoredLayer& layer(size_t index) const { return *layers_[index]; }
  size_t layer_count() const { return layers_.size(); }

  // The layer that holds a node's content.
  const StoredLayer& LayerOf(const MergedTree::Node& node) const { return layer(node.shown.layer); }
  uint64_t SizeOf(const MergedTree::Node& node) const {
    return merged_.ImageOf(node).SizeOf(node.shown.inode);
  }
  std::string TargetOf(const MergedTree::Node& link) const {
    return merged_.ImageOf(link).TargetOf(link.shown.inode);
  }
  std::vector<FilePiece> PiecesOf(const MergedTree::Node& file) const {
    return LayerOf(file).PiecesOf(file.shown.inode);
  }
  // Loads the whole chunk lists. A caller that will visit every file saves a request for each page.
  void LoadChunkLists() const;

 private:
  std::vector<std::shared_ptr<const StoredLayer>> layers_;
  MergedTree merged_;
};

}  // namespace dsec
