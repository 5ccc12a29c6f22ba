// What a store's names, pins and recent tombstones lead to.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "layerstore/object_store.h"
#include "layerstore/refs.h"

namespace dsec {

struct Reach {
  struct Layer {
    // Pinned, and never empty. One that a ref gives it comes first.
    std::vector<LayerRef> names;
    // A ref or a pin needs it. Any other may be gone or damaged, and that is no error.
    bool required = false;
    uint64_t unpacked_bytes = 0;
  };

  std::map<Digest, Layer> layers;
  std::set<Digest> environments;
  std::vector<std::string> expired_tombstones;

  bool Has(const Digest& digest) const {
    return layers.contains(digest) || environments.contains(digest);
  }
};

// Throws unless it could read every ref, every pin, the manifests that they lead to, and the
// tombstones from `tombstones_since` on. Without that, it looks at no tombstone.
Reach FindReach(ObjectStore& store, std::optional<int64_t> tombstones_since);

}  // namespace dsec
