// What the parts of a sync work on, and what they report.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "layerstore/format/manifest.h"

namespace dsec {

struct SyncTotals {
  uint64_t layers = 0;  // That were copied.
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
  std::vector<LayerRef> names;  // Pinned. Each may have a profile.
  Manifest manifest;
  // TO has every name that leads to it, so nothing new will rest on it.
  bool is_published = true;
  std::string failure;  // Why FROM could not give it.

  const Digest& digest() const { return *names.front().digest(); }
};

}  // namespace dsec
