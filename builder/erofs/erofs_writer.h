// Turns a file tree into a layer: EROFS metadata, a chunk list and a manifest.
#pragma once

#include <vector>

#include "builder/tree/tree_node.h"
#include "layerstore/publish/publish.h"

namespace dsec {

// Lays `root` out as EROFS metadata and a data device. The digest depends only on the tree, not on
// the order in which it was filled or on where its chunks are stored. The chunk locations in the
// tree are indexes into `packs`. For a snapshot, `made_on` lists the layers below it.
NewLayer LayOutLayer(const TreeNode& root, const std::vector<PackId>& packs,
                     const std::vector<Digest>& made_on = {});

}  // namespace dsec
