// The mark phase of garbage collection.
//
// It finds what a store's names, pins, leases and recent tombstones refer to.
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
    // A ref or a pin needs the content. Content that is not required may be missing or damaged
    // without causing an error.
    bool required = false;
    bool leased = false;
    // An engine needs the layer to start an image that a ref or a pin needs. It is one that the
    // import merged with others.
    bool indexed = false;
    int64_t name_lost = 0;  // When the content's latest tombstone was written.

    size_t users = 0;  // How many names lead to the content.

    void Add(const Hold& more);
  };
  struct Layer {
    // Never empty. Each name includes the digest, and a name from a ref comes first.
    std::vector<LayerRef> names;
    Hold hold;
    bool present = false;
    uint64_t unpacked_bytes = 0;
  };

  std::map<Digest, Layer> layers;
  std::map<Digest, Hold> environments;
  // The keys of the chain index's records that belong to the layers above.
  std::set<std::string> image_records;
  std::vector<StoreLease> leases;
  std::vector<std::string> expired_tombstones;  // Keys, including those of expired leases.

  bool Has(const Digest& digest) const {
    return layers.contains(digest) || environments.contains(digest);
  }
  // The layers and environments that the store has, and that no ref or pin needs.
  std::set<Digest> Unnamed() const;
};

// Says which tombstones and leases still keep content that has no name.
struct UnnamedContentLimits {
  int64_t tombstones_since = 0;
  int64_t leases_since = 0;
  std::vector<StoreLease> other_leases;  // Leases that are not in the store.
};

// Throws unless it can read every ref and pin, their manifests, and the tombstones and leases that
// count. Without `limits`, tombstones and leases are ignored.
Reachable FindReachable(ObjectStore& store, const std::optional<UnnamedContentLimits>& limits);

}  // namespace dsec
