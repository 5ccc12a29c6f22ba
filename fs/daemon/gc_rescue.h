// A node that cannot write a lease must look after itself. A collector marks whatever has lost its
// last name, days before it goes, and the node then copies what it still uses to its own disk.
#pragma once

#include "fs/daemon/store_leases.h"
#include "fs/layer/layer_table.h"

namespace dsec {

// Also removes from `directory`, the store of those copies, what is no longer in use. It blocks for
// as long as the copies take, and must not run twice at once.
void RescueWhatIsLeaving(const std::vector<ContentInUse>& in_use, const StoreLeases& leases,
                         LayerTable& layers, const Path& directory);

}  // namespace dsec
