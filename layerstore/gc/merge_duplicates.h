#pragma once

#include "layerstore/gc/pack_survey.h"

namespace dsec {

struct Folded {
  uint64_t layers = 0;
  uint64_t bytes = 0;  // Of their chunks that now lie elsewhere.
};

// Points the layers at one copy of each chunk that the store has twice, and away from damaged
// packs. The other copies are then dead. It leaves those that keep a layer in few packs.
Folded FoldDuplicates(ObjectStore& store, const LivePacks& live, const PackSurvey& census,
                      const Condemned& condemned, bool dry_run);

}  // namespace dsec
