// What a collection leaves for later ones, and what it leaves for running nodes.
#pragma once

#include "layerstore/gc/collector.h"
#include "layerstore/gc/pack_survey.h"

namespace dsec {

// Fills in the report's `graced`, `dead_in_packs`, `spared_bytes` and `spared`.
void CountWhatWaits(const Reachable& reach, const LivePacks& live, const PackSurvey& census,
                    Duration grace, int64_t now, CollectReport& report);

}  // namespace dsec
