// Copies content to the node's own disk before garbage collection deletes it from a store.
//
// This protects a node that cannot write a lease, such as one with read-only access. The garbage
// collector marks content that has lost its last name, days before deleting it. The node looks for
// those marks, and copies the marked content that it still uses.
#pragma once

#include "fs/daemon/store_leases.h"
#include "fs/layer/layer_table.h"

namespace dsec {

// `directory` is the store that holds the copies. Copies that are no longer in use are removed from
// it. This blocks until the copying is done, and must not run twice at once.
void CopyContentMarkedForDeletion(const std::vector<ContentInUse>& in_use,
                                  const StoreLeases& leases, LayerTable& layers,
                                  const Path& directory);

}  // namespace dsec
