// Turns the recorded reads of a job into a trace, and publishes it in the layer's profile.
#pragma once

#include <vector>

#include "fs/client/environment_mount.h"
#include "fs/layer/layer.h"

namespace dsec {

// Adds a trace to the layer's profiles in `store`. The trace has `chunks`, which are in the order
// of their first read, followed by any others from the same command's earlier trace. `name` must
// have a digest.
PublishedProfile PublishTrace(Layer& layer, const LayerRef& name, ObjectStore& store,
                              uint64_t command, std::vector<IndexedChunk> chunks);

}  // namespace dsec
