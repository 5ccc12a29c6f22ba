// Collects the small auxiliary objects of a store. Losing one of them in a race costs time or
// space, but never data.
#pragma once

#include <set>
#include <vector>

#include "layerstore/gc/live_packs.h"

namespace dsec {

// Returns the profiles, hints, index parts, verdicts and damage records that are no longer needed
// and were written before `time`.
std::vector<ObjectInfo> FindLeftovers(ObjectStore& store, const Reachable& reachable,
                                      const LivePacks& live, int64_t time);

// Marks exactly these layers and environments as leaving. The marks warn nodes that cannot write a
// lease.
void MarkAsLeaving(ObjectStore& store, const std::set<Digest>& leaving);

// Returns the records of image_records.h that belong to nothing that is kept. One that was written
// after `time` is returned only if it names a layer in `deleted`.
std::vector<ObjectInfo> FindDeadImageRecords(ObjectStore& store, const Reachable& reachable,
                                             const std::set<Digest>& deleted, int64_t time);

// Removes layers that are gone, or are in `deleted`, from the conversion records written before
// `time`. Returns the records that are then empty.
std::vector<ObjectInfo> PruneConversions(ObjectStore& store, const Reachable& reachable,
                                         const std::set<Digest>& deleted, int64_t time,
                                         bool dry_run);

}  // namespace dsec
