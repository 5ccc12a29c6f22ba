// The step of garbage collection that makes layers share chunks which were stored twice.
#pragma once

#include "layerstore/gc/pack_survey.h"

namespace dsec {

struct MergedDuplicates {
  uint64_t layers = 0;
  uint64_t bytes = 0;  // The stored size of the chunks that now point at another copy.
};

// Points layers at a single copy of each duplicated chunk, and away from damaged packs. The other
// copies become dead bytes. Duplicates that keep a layer within a few packs are left alone.
MergedDuplicates MergeDuplicateChunks(ObjectStore& store, const LivePacks& live,
                                      const PackSurvey& survey, const Condemned& condemned,
                                      bool dry_run);

}  // namespace dsec
