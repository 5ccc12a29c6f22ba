#pragma once

#include <functional>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "layerstore/read/chunk_checker.h"
#include "layerstore/read/stored_layer.h"

namespace dsec {

struct LayerHealth {
  std::vector<std::string> problems;  // Empty if the layer is whole.
  std::vector<std::string> files;     // Those with a bad chunk, as absolute paths.
  // Damage that costs only time or space.
  std::vector<std::string> notes;

  bool has_bad_object = false;  // Its manifest, metadata or chunk list.
  std::set<size_t> bad_chunks;
  std::set<PackId> bad_packs;
};

// Reads all of a layer from one store, and checks every hash. It throws only if the store cannot be
// read, which says nothing about the layer. Safe for concurrent use.
class LayerChecker {
 public:
  // `on_read` hears of stored bytes as they are checked, on any thread.
  LayerChecker(ObjectStore& store, bool with_fsck, std::function<void(uint64_t)> on_read);

  LayerHealth Check(const LayerRef& layer);
  // It records the damage that it finds.
  ChunkChecker& chunks() { return chunks_; }

 private:
  void CheckHints(const LayerRef& layer, const Locations& locations, LayerHealth& health);
  bool IsFirstLookAt(const PackId& pack);

  ObjectStore& store_;
  const bool with_fsck_;
  ChunkChecker chunks_;

  std::mutex mutex_;
  std::set<PackId> looked_at_;
};

}  // namespace dsec
