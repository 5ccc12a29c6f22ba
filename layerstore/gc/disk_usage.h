// Measures how much space the layers of a store use, for `mkdsec-layer du`.
#pragma once

#include <vector>

#include "layerstore/backends/object_store.h"
#include "layerstore/core/names.h"

namespace dsec {

struct DiskUsage {
  struct Layer {
    std::vector<LayerRef> names;
    uint64_t logical_bytes = 0;  // The size of the layer's files, without holes.
    uint64_t stored_bytes = 0;   // Its chunks and metadata, as if it were alone in the store.
    uint64_t unique_bytes = 0;   // The stored bytes that no other layer uses.
  };

  // The layers that a name or a pin refers to, sorted by name.
  std::vector<Layer> layers;
  uint64_t logical_bytes = 0;  // The sum over `layers`.
  uint64_t unique_bytes = 0;   // What `layers` need, with shared chunks counted once.
  uint64_t stored_bytes = 0;   // Every object, including profiles, indexes and garbage.
  uint64_t profile_bytes = 0;
  uint64_t index_bytes = 0;
};

DiskUsage MeasureDiskUsage(ObjectStore& store);

}  // namespace dsec
