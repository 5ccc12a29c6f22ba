#pragma once

#include <set>

#include "layerstore/publish/pack_writer.h"
#include "layerstore/publish/publish.h"
#include "layerstore/read/stored_layer.h"

namespace dsec {

// For a layer that has taken files from `lower`, whose chunks lie in the `borrowed` packs. A layer
// lies whole in one store. So those that are in another, or are damaged in this one, are copied to
// `packs`.
void SecureBorrowedChunks(NewLayer& layer, const StoredTree& lower,
                          const std::set<PackId>& borrowed, ChunkChecker& checker,
                          PackWriter& packs);

}  // namespace dsec
