// Merges the converted layers of an image, so that a node has fewer to mount. Only metadata is
// rewritten.
#pragma once

#include <vector>

#include "layerstore/read/chunk_checker.h"
#include "layerstore/read/stored_layer.h"

namespace dsec {

// Returns layers, in the checker's store, that show the same tree as unpacking `layers` in order.
// Each run of small layers is merged into one. The bottom layer and large layers stay as they are,
// so that other images can share their mounts.
//
// If the tree lacks any of `directories`, a last layer adds them. With `fresh`, merged layers are
// written again even if the store has them.
std::vector<Digest> Collapse(ChunkChecker& checker, std::vector<const StoredLayer*> layers,
                             const std::vector<std::string>& directories, bool fresh);

}  // namespace dsec
