#pragma once

#include <vector>

#include "fs/client/environment_mount.h"
#include "fs/layer/layer.h"

namespace dsec {

// Adds what `command` read of a layer to its profiles in `store`, along with whatever the same
// command read there before. `name` is pinned, and `chunks` are in the order of their first read.
PublishedProfile PublishTrace(Layer& layer, const LayerRef& name, ObjectStore& store,
                              uint64_t command, std::vector<IndexedChunk> chunks);

}  // namespace dsec
