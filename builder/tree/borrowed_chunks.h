// Makes sure that the chunks which a new layer takes from its lower layers are in its own store.
#pragma once

#include <set>

#include "layerstore/publish/pack_writer.h"
#include "layerstore/publish/publish.h"
#include "layerstore/read/stored_layer.h"

namespace dsec {

// `layer` has taken files from `lower`, whose chunks are in the `borrowed` packs. All of a layer's
// chunks must be in one store, so this copies to `packs` those that are in another store or are
// damaged in this one, and updates the layer's locations.
void CopyMissingLowerChunks(NewLayer& layer, const StoredTree& lower,
                            const std::set<PackId>& borrowed, ChunkChecker& checker,
                            PackWriter& packs);

}  // namespace dsec
