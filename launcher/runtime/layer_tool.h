// mkdsec-layer, on a node's stores. It is a process of its own, since what a sandbox wrote may be
// made to exhaust it.
#pragma once

#include "base/process.h"
#include "fs/client/environment_mount.h"

namespace dsec {

// Returns what it printed, unless `options` lead that elsewhere. They may use descriptors 0 to 3.
std::string RunLayerTool(const MountOptions& node, const std::vector<std::string>& arguments,
                         SpawnOptions options = {});

// Runs `build`, and returns `name` with its digest.
LayerRef BuildLayer(const MountOptions& node, const LayerRef& name,
                    std::vector<std::string> arguments, const SpawnOptions& options = {});

}  // namespace dsec
