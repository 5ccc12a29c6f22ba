// Merges the converted layers of an image, so that a node has fewer to mount. Only metadata is
// rewritten.
#pragma once

#include <vector>

#include "layerstore/read/chunk_checker.h"
#include "layerstore/read/stored_layer.h"

namespace dsec {

struct CollapsedLayers {
  std::vector<Digest> layers;
  // A layer to go on top, if the tree lacks any of the directories that were asked for.
  std::optional<Digest> directories;
};

// Returns layers, in the checker's store, that show the same tree as unpacking `layers` in order.
// Each run of small layers is merged into one. The bottom layer and large layers stay as they are,
// so that other images can share their mounts, and so do the lowest `kept`. With `fresh`, merged
// layers are written again even if the store has them.
CollapsedLayers Collapse(ChunkChecker& checker, std::vector<const StoredLayer*> layers, size_t kept,
                         const std::vector<std::string>& directories, bool fresh);

}  // namespace dsec
