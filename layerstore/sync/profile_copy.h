#pragma once

#include <functional>
#include <vector>

#include "layerstore/records/gc_protocol.h"
#include "layerstore/sync/work.h"

namespace dsec {

// Copies the profiles of `layers`. A trace of any other layer is fitted to one of these first, so
// that nothing of that layer travels. TO keeps its own traces of other commands, as far as there is
// room.
void CopyProfiles(ObjectStore& from, ObjectStore& to, const std::vector<LayerToCopy*>& layers,
                  const Condemned& condemned, bool dry_run,
                  const std::function<void(const SyncTotals&)>& add);

}  // namespace dsec
