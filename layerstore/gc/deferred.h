// Reports the garbage that a collection leaves for later runs, and the content that it keeps for
// running nodes.
#pragma once

#include "layerstore/gc/collector.h"
#include "layerstore/gc/pack_survey.h"

namespace dsec {

// Fills in the report's `graced`, `dead_in_packs`, `spared_bytes` and `spared`.
void CountDeferredGarbage(const Reachable& reachable, const LivePacks& live,
                          const PackSurvey& survey, Duration grace, int64_t now,
                          CollectReport& report);

}  // namespace dsec
