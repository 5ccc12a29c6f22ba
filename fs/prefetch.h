// Warming a node before a job. Both block until the node has all, and throw if it cannot.
#pragma once

#include "fs/layer.h"
#include "layerstore/environment.h"

namespace dsec {

void PrefetchWhole(Layer& layer);

// Returns whether the layer has a profile.
bool PrefetchProfile(Layer& layer, const std::optional<Environment>& lender);

}  // namespace dsec
