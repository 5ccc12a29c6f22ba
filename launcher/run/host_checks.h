// Checks whether this machine can run containers, by trying each feature.
#pragma once

#include <vector>

#include "base/fd.h"
#include "fs/client/node_checks.h"

namespace dsec {

// Checks namespaces, idmapped mounts on the filesystem of the node's `root`, seccomp, disks,
// cgroups and networks. Returns problems as findings instead of throwing. No other thread may be
// running.
std::vector<Finding> CheckHost(const Path& root);

}  // namespace dsec
