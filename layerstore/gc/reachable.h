// What a store's names, pins, leases and recent tombstones lead to.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "layerstore/backends/object_store.h"
#include "layerstore/read/refs.h"
#include "layerstore/records/gc_protocol.h"

namespace dsec {

struct Reachable {
  // Why something is kept.
  struct Hold {
    // A ref or a pin needs it. Anything else may be gone or damaged, and that is no error.
    bool required = false;
    bool leased = false;
    int64_t name_lost = 0;  // When its latest tombstone was written.

    void Add(const Hold& more);
  };
  struct Layer {
    // Pinned, and never empty. One that a ref gives it comes first.
    std::vector<LayerRef> names;
    Hold hold;
    bool present = false;
    uint64_t unpacked_bytes = 0;
  };

  std::map<Digest, Layer> layers;
  std::map<Digest, Hold> environments;
  std::vector<StoreLease> leases;
  std::vector<std::string> expired_tombstones;  // And leases.

  bool Has(const Digest& digest) const {
    return layers.contains(digest) || environments.contains(digest);
  }
  // The layers and environments that the store has, and that no ref or pin needs.
  std::set<Digest> Unnamed() const;
};

// What keeps content beyond its names.
struct Lingering {
  int64_t tombstones_since = 0;
  int64_t leases_since = 0;
  std::vector<StoreLease> other_leases;  // That are not in the store.
};

// Throws unless it could read every ref, every pin, the manifests that they lead to, and the
// tombstones and leases that count. Without `lingering`, none does.
Reachable FindReach(ObjectStore& store, const std::optional<Lingering>& lingering);

}  // namespace dsec
