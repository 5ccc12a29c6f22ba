// Layers read straight from a store, for programs that mount nothing.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "layerstore/backends/store_list.h"
#include "layerstore/core/environment.h"
#include "layerstore/format/locations.h"
#include "layerstore/format/merge.h"

namespace dsec {

// The part of a file that one chunk holds. Between its pieces, a file has zeros.
struct FilePiece {
  uint64_t offset = 0;  // In the file.
  uint32_t size = 0;
  uint32_t offset_in_chunk = 0;
  Chunk chunk;
  size_t chunk_index = 0;  // In the layer's chunk list.
};

// Safe for concurrent use.
class StoredLayer {
 public:
  // Loads the manifest and the metadata. `name` is pinned.
  StoredLayer(StoreList stores, LayerRef name);

  const LayerRef& name() const { return name_; }
  const Digest& digest() const { return *name_.digest(); }
  const Manifest& manifest() const { return manifest_; }
  std::string_view metadata() const { return metadata_; }
  const ErofsReader& image() const { return *image_; }

  // These load on first use. The locations are those of store().
  const std::vector<Chunk>& chunks() const;
  const Locations& locations() const;
  // The first of the stores that had the layer.
  ObjectStore& store() const { return *store_; }

  // All of them, with that one in front.
  const StoreList& stores() const { return stores_; }

  // In order. Unless chunks() has been called, this loads only the pages that it needs.
  std::vector<FilePiece> PiecesOf(ErofsReader::InodeNumber file) const;
  // Where one of stores() keeps the chunks. They are loaded once, and again with `reload`.
  std::shared_ptr<const Locations> LocationsIn(ObjectStore& store, bool reload) const;

 private:
  std::span<const Chunk> Page(size_t page) const;

  StoreList stores_;
  const LayerRef name_;
  ObjectStore* store_ = nullptr;
  Manifest manifest_;
  std::string metadata_;
  std::optional<ErofsReader> image_;

  mutable std::mutex mutex_;  // Guards the three below. What is set in them never changes.
  mutable std::map<size_t, std::vector<Chunk>> pages_;
  mutable std::optional<std::vector<Chunk>> chunks_;
  mutable std::optional<Locations> locations_;

  mutable std::mutex by_store_mutex_;
  mutable std::map<const ObjectStore*, std::shared_ptr<const Locations>> by_store_;
};

// An environment's layers, loaded at once, and their merged tree.
class StoredTree {
 public:
  StoredTree(const StoreList& stores, const Environment& environment);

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
  // Saves a request for each page, for those who will look at every file.
  void LoadChunkLists() const;

 private:
  std::vector<std::unique_ptr<StoredLayer>> layers_;
  MergedTree merged_;
};

}  // namespace dsec
