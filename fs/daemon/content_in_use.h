// Lists the content that the node must protect from garbage collection.
#pragma once

#include <vector>

#include "fs/daemon/store_leases.h"
#include "fs/mount/lease_table.h"
#include "fs/mount/tree_table.h"

namespace dsec {

// Returns every layer and environment that the node's mounts and holds need, once for each digest.
std::vector<ContentInUse> FindContentInUse(const NodeRoot& root, LayerTable& layers,
                                           LeaseTable& leases, const TreeTable& trees);

}  // namespace dsec
