// Turning an image's converted layers into the few that a node mounts. It rewrites only metadata.
#pragma once

#include <vector>

#include "layerstore/read/chunk_checker.h"
#include "layerstore/read/stored_layer.h"

namespace dsec {

// Returns layers in the checker's store that show the tree that unpacking `layers` in turn would
// give. Each run of small layers becomes one. The bottom layer and large ones stay as they are, so
// that other images share their mounts. `fresh` writes merged layers again even if the store has
// them. Last comes a layer with those of `directories` that the tree lacks, if there are any.
std::vector<Digest> Collapse(ChunkChecker& checker, std::vector<const StoredLayer*> layers,
                             const std::vector<std::string>& directories, bool fresh);

}  // namespace dsec
