#pragma once

#include <vector>

#include "builder/tree/tree_node.h"
#include "layerstore/publish/publish.h"

namespace dsec {

// Lays `root` out as EROFS metadata and a data device. The digest depends on the tree alone, not on
// the order in which it was filled or on where its chunks lie. `packs` is what the locations of
// those index, and `made_on` is for a snapshot.
NewLayer LayOutLayer(const TreeNode& root, const std::vector<PackId>& packs,
                     const std::vector<Digest>& made_on = {});

}  // namespace dsec
