// What garbage collection does for profiles.
#pragma once

#include "layerstore/gc/live_packs.h"

namespace dsec {

// Rewrites each trace of an unreachable layer for the layer that now uses the profile. A trace that
// cannot be rewritten is dropped.
void RefitProfiles(ObjectStore& store, const Reachable& reachable, const LivePacks& live);

// Gives packs to the traces of much-used layers, where that saves many requests. Returns whether it
// changed any profile.
bool PackProfiles(ObjectStore& store, const Reachable& reachable);

// Removes unreachable layers from the lists of lenders that were written before `time`. Returns the
// lists that are left empty, for the caller to delete.
std::vector<ObjectInfo> PruneLenders(ObjectStore& store, const Reachable& reachable, int64_t time,
                                     bool dry_run);

}  // namespace dsec
