// The parts of garbage collection that write: they need space, and nothing depends on them.
#pragma once

#include <string>
#include <vector>

#include "layerstore/gc/pack_survey.h"

namespace dsec {

// A pack with any dead byte is written anew at this age, and a mostly dead one at once.
constexpr std::chrono::seconds kRepackAge = std::chrono::days(30);

// Of the packs written before `settled`: those that are damaged or more than half dead, and those
// with any dead byte that were written before `old`.
std::set<PackId> FindPacksToRepack(const LivePacks& live, const PackSurvey& census, int64_t settled,
                                   int64_t old);

// Moves every layer out of `packs`, which then are garbage. Returns the bytes that it wrote. Chunks
// that are known to be lost stay, and so does a layer with other damage, which gets a line in
// `warnings`.
uint64_t Repack(ObjectStore& store, const LivePacks& live, const std::set<PackId>& packs,
                const PackDamage& damage, std::vector<std::string>& warnings);

// Rewrites the traces of unreachable layers for the layers that they now serve, or else drops them.
void RefitProfiles(ObjectStore& store, const Reachable& reach, const LivePacks& live);

// Drops dead packs from the deduplication index, and adds live ones that it lacks. Returns how many
// it added.
size_t TidyIndex(ObjectStore& store, const LivePacks& live, const std::set<PackId>& dead,
                 int64_t now);

}  // namespace dsec
