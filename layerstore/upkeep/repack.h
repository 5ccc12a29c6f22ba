// The parts of garbage collection that write: they need space, and nothing depends on them.
#pragma once

#include <string>
#include <vector>

#include "layerstore/upkeep/live_packs.h"

namespace dsec {

// Those written before `time` of which layers use less than half, as many as one run can move.
std::set<PackId> FindSparsePacks(ObjectStore& store, const LivePacks& live, int64_t time);

// Moves every layer out of `packs`, which then are garbage. Returns the bytes that it wrote. A
// damaged layer stays where it is, and gets a line in `warnings`.
uint64_t Repack(ObjectStore& store, const LivePacks& live, const std::set<PackId>& packs,
                std::vector<std::string>& warnings);

// Drops dead packs from the deduplication index, and adds live ones that it lacks. Returns how many
// it added.
size_t TidyIndex(ObjectStore& store, const LivePacks& live, const std::set<PackId>& dead,
                 int64_t now);

}  // namespace dsec
