// Records in the store which image layers have been converted, so that none is downloaded twice.
#pragma once

#include <optional>

#include "builder/tree/lower_tree.h"
#include "layerstore/read/chunk_checker.h"
#include "layerstore/records/gc_protocol.h"

namespace dsec {

// Returns the layer that the tar with `diff_id` would become on top of `lower`, if the store has
// all of that layer.
std::optional<Digest> FindConversion(ChunkChecker& checker, const Digest& diff_id, LowerTree& lower,
                                     const Condemned& condemned);

// The caller must have verified the tar against `diff_id`.
void RecordConversion(ObjectStore& store, const Digest& diff_id, const LowerTree::Answers& answers,
                      const Digest& layer);

}  // namespace dsec
