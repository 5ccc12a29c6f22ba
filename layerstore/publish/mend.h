// Pointing layers at other copies of their chunks, which changes no digest.
#pragma once

#include <functional>
#include <vector>

#include "layerstore/read/chunk_checker.h"

namespace dsec {

// If the layer uses a pack that `matters`, lets `change` give its chunks other places in the store.
// Returns whether any changed. A layer whose lists are gone or damaged is left alone.
bool Repoint(ObjectStore& store, const Digest& layer,
             const std::function<bool(const PackId&)>& matters,
             const std::function<void(std::vector<ChunkClaim>& chunks)>& change);

// Gives the chunks of `donors`, which a writer has just published, to every layer in the store that
// has them in a damaged pack. It looks at other layers only if a donor has a chunk that is known to
// be lost. A failure is only a warning.
void MendOthers(ChunkChecker& checker, const std::vector<Digest>& donors);

}  // namespace dsec
