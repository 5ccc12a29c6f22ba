#pragma once

#include "fs/layer/layer.h"
#include "layerstore/read/trace_mapping.h"

namespace dsec {

struct LayerMount {
  Path path;          // Empty for none.
  bool flat = false;  // It is the flat file, not the layer's tree.
};

// Has the kernel read parts of a mounted layer into its page cache, in order, as their chunks
// arrive. A job that follows then never waits for the daemon. Blocks until all is asked for, or the
// layer is no longer mounted. `mount` is asked anew for each step.
void WarmPages(const Layer& layer, const MappedTrace& trace,
               const std::function<LayerMount()>& mount);

}  // namespace dsec
