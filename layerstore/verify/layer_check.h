// Verifies one layer of a store.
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
  std::vector<std::string> files;     // The absolute paths of the files that have a bad chunk.
  // Damage that costs only time or space.
  std::vector<std::string> notes;

  bool has_bad_object = false;  // The manifest, metadata or chunk list is damaged.
  std::set<size_t> bad_chunks;
  std::set<PackId> bad_packs;
};

// Reads a whole layer from one store, and checks every digest. It throws only if the store cannot
// be read, which does not mean that the layer is damaged. Safe for concurrent use.
class LayerChecker {
 public:
  // `on_read` is called, on any thread, with the number of stored bytes that were just checked.
  LayerChecker(ObjectStore& store, bool with_fsck, std::function<void(uint64_t)> on_read);

  LayerHealth Check(const LayerRef& layer);
  // The chunk checker, which records the damage that it finds.
  ChunkChecker& chunks() { return chunks_; }

 private:
  void CheckHints(const LayerRef& layer, const Locations& locations, LayerHealth& health);
  bool MarkFirstVisit(const PackId& pack);

  ObjectStore& store_;
  const bool with_fsck_;
  ChunkChecker chunks_;

  std::mutex mutex_;
  std::set<PackId> visited_;
};

}  // namespace dsec
