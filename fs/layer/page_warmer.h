// Loads the pages that a trace predicts into the kernel's page cache.
#pragma once

#include "fs/layer/layer.h"
#include "layerstore/read/trace_mapping.h"

namespace dsec {

struct LayerMount {
  Path path;          // Empty if the layer is not mounted.
  bool flat = false;  // Whether `path` is the layer's flat file instead of its directory tree.
};

// Makes the kernel read the trace's parts of a mounted layer, in order, as their chunks arrive. A
// job that follows the trace then does not wait for the daemon. Blocks until all parts have been
// requested or the layer is unmounted. `mount` is called again before each step.
void WarmPages(const Layer& layer, const MappedTrace& trace,
               const std::function<LayerMount()>& mount);

}  // namespace dsec
