// Whether this machine can run containers, found out by trying.
#pragma once

#include <vector>

#include "base/fd.h"
#include "fs/client/node_checks.h"

namespace dsec {

// Checks namespaces, idmapped mounts on the filesystem of the node's `root`, seccomp, disks,
// cgroups and networks. Reports what is wrong instead of throwing. No other thread may be running.
std::vector<Finding> CheckHost(const Path& root);

}  // namespace dsec
