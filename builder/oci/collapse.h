// Turning an image's converted layers into the few that a node mounts. It rewrites only metadata.
#pragma once

#include <memory>
#include <vector>

#include "layerstore/stored_layer.h"

namespace dsec {

// Returns layers in `store` that show the tree that unpacking `layers` in turn would give. Each run
// of small layers becomes one. The bottom layer and large ones stay as they are, so that other
// images share their mounts. `fresh` writes merged layers again even if the store has them.
std::vector<Digest> Collapse(const std::shared_ptr<ObjectStore>& store,
                             std::vector<const StoredLayer*> layers, bool fresh);

}  // namespace dsec
