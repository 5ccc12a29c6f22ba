// The steps of garbage collection that write to the store. They need space, and the other steps do
// not depend on them.
#pragma once

#include <string>
#include <vector>

#include "layerstore/gc/pack_survey.h"

namespace dsec {

// A pack with any dead bytes is repacked at this age. A mostly dead pack does not wait for it.
constexpr std::chrono::seconds kRepackAge = std::chrono::days(30);

// Returns the packs written before `settled` that are damaged, are more than half dead, or have any
// dead bytes and were written before `old`.
std::set<PackId> FindPacksToRepack(const LivePacks& live, const PackSurvey& survey, int64_t settled,
                                   int64_t old);

// Moves every layer's chunks out of `packs`, which then become garbage. Returns the bytes written.
// Chunks that are known to be lost are not moved. A layer with other damage is skipped, and
// reported in `warnings`.
uint64_t Repack(ObjectStore& store, const LivePacks& live, const std::set<PackId>& packs,
                const PackDamage& damage, std::vector<std::string>& warnings);

// Drops dead packs from the deduplication index, and adds live ones that it lacks. Returns how many
// it added.
size_t UpdateIndex(ObjectStore& store, const LivePacks& live, const std::set<PackId>& dead,
                   int64_t now);

}  // namespace dsec
