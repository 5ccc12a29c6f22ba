// The store's memory of image layers that were converted, so that none is downloaded twice.
#pragma once

#include <optional>

#include "builder/tree/lower_tree.h"
#include "layerstore/read/chunk_checker.h"
#include "layerstore/records/gc_protocol.h"

namespace dsec {

// A layer, whole in the store, that the tar with `diff_id` would become on `lower`.
std::optional<Digest> FindConversion(ChunkChecker& checker, const Digest& diff_id, LowerTree& lower,
                                     const Condemned& condemned);

// The tar must have been checked against `diff_id`.
void RecordConversion(ObjectStore& store, const Digest& diff_id, const LowerTree::Answers& answers,
                      const Digest& layer);

}  // namespace dsec
