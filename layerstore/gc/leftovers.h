// The small objects that only serve others. Losing one to a race costs time or space, never data.
#pragma once

#include <set>
#include <vector>

#include "layerstore/gc/live_packs.h"

namespace dsec {

// Profiles, hints, index parts, verdicts and records of damage that serve nothing any more, and
// were written before `time`.
std::vector<ObjectInfo> FindLeftovers(ObjectStore& store, const Reachable& reach,
                                      const LivePacks& live, int64_t time);

// Marks exactly these layers and environments as leaving, for the nodes that cannot write a lease.
void MarkAsLeaving(ObjectStore& store, const std::set<Digest>& leaving);

// Takes the layers that are gone, or are in `deleted`, out of the records of conversions that were
// written before `time`. Returns the records that are then empty.
std::vector<ObjectInfo> PruneConversions(ObjectStore& store, const Reachable& reach,
                                         const std::set<Digest>& deleted, int64_t time,
                                         bool dry_run);

}  // namespace dsec
