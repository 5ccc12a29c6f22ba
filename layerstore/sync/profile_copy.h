// Copies profiles from one store to another, as part of a sync.
#pragma once

#include <functional>
#include <vector>

#include "layerstore/records/gc_protocol.h"
#include "layerstore/sync/work.h"

namespace dsec {

// Copies the profiles of `layers`. A trace that was recorded on any other layer is first rewritten
// for one of `layers`, so that no data of the other layer is copied. TO keeps its own traces of
// other commands, as far as the profile has room.
void CopyProfiles(ObjectStore& from, ObjectStore& to, const std::vector<LayerToCopy*>& layers,
                  const Condemned& condemned, bool dry_run,
                  const std::function<void(const SyncTotals&)>& add);

}  // namespace dsec
