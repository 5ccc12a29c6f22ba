// What a collection leaves for later ones, and what it leaves for running nodes.
#pragma once

#include "layerstore/upkeep/collector.h"
#include "layerstore/upkeep/pack_census.h"

namespace dsec {

// Fills in the report's `graced`, `dead_in_packs`, `spared_bytes` and `spared`.
void CountWhatWaits(const Reach& reach, const LivePacks& live, const PackCensus& census,
                    Duration grace, int64_t now, CollectReport& report);

}  // namespace dsec
