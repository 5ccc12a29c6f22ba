// Runs mkdsec-layer on the node's stores. Layers are built in a separate process, because a
// sandbox's files may be crafted to exhaust the builder's resources.
#pragma once

#include "base/process.h"
#include "fs/client/environment_mount.h"

namespace dsec {

// Returns the tool's standard output, unless `options` redirect it. `options` may set descriptors 0
// to 3. If the tool fails, its exit status gives the kind of the error that is thrown.
std::string RunLayerTool(const MountOptions& node, const std::vector<std::string>& arguments,
                         SpawnOptions options = {});

// Runs `mkdsec-layer build`, and returns `name` pinned to the new layer's digest.
LayerRef BuildLayer(const MountOptions& node, const LayerRef& name,
                    std::vector<std::string> arguments, const SpawnOptions& options = {});

}  // namespace dsec
