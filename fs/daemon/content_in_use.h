#pragma once

#include <vector>

#include "fs/daemon/store_leases.h"
#include "fs/mount/lease_table.h"
#include "fs/mount/tree_table.h"

namespace dsec {

// All that a node's mounts and holds need, each digest once.
std::vector<ContentInUse> FindContentInUse(const NodeRoot& root, LayerTable& layers,
                                           LeaseTable& leases, const TreeTable& trees);

}  // namespace dsec
