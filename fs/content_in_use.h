#pragma once

#include <vector>

#include "fs/lease_table.h"
#include "fs/store_leases.h"
#include "fs/tree_table.h"

namespace dsec {

// All that a node's mounts and holds need, each digest once.
std::vector<ContentInUse> FindContentInUse(const NodeRoot& root, LayerTable& layers,
                                           LeaseTable& leases, const TreeTable& trees);

}  // namespace dsec
