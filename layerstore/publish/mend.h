// Repairs layers by pointing them at other copies of their chunks. This changes no digest.
#pragma once

#include <functional>
#include <vector>

#include "layerstore/read/chunk_checker.h"

namespace dsec {

// If the layer uses a pack for which `matters` is true, calls `change` to give its chunks other
// places in the store. Returns whether any place changed. A layer whose chunk list or locations are
// missing or damaged is left alone.
bool RepointChunks(ObjectStore& store, const Digest& layer,
                   const std::function<bool(const PackId&)>& matters,
                   const std::function<void(std::vector<ChunkClaim>& chunks)>& change);

// `donors` are layers that the caller has just published. Every layer that has one of their chunks
// in a damaged pack is pointed at the donor's copy. Other layers are read only if a donor has a
// chunk that is known to be lost. A failure is only a warning.
void RepairOtherLayers(ChunkChecker& checker, const std::vector<Digest>& donors);

}  // namespace dsec
