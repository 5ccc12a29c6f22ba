// The types that the steps of a sync share.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "layerstore/format/manifest.h"

namespace dsec {

struct SyncTotals {
  uint64_t layers = 0;  // The number of layers copied.
  uint64_t chunks = 0;
  uint64_t chunk_bytes = 0;
  uint64_t profile_bytes = 0;
  // The stored bytes of those layers' chunks that did not have to be copied.
  uint64_t spared_bytes = 0;

  void operator+=(const SyncTotals& more) {
    layers += more.layers;
    chunks += more.chunks;
    chunk_bytes += more.chunk_bytes;
    profile_bytes += more.profile_bytes;
    spared_bytes += more.spared_bytes;
  }
};

struct LayerToCopy {
  std::vector<LayerRef> names;  // Each includes the digest, and may have a profile.
  Manifest manifest;
  // True if TO already has every name that refers to the layer, so no new name will depend on it.
  bool is_published = true;
  std::string failure;  // Why the layer could not be read from FROM.

  const Digest& digest() const { return *names.front().digest(); }
};

}  // namespace dsec
