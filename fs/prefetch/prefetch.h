// Warming a node before a job. Both block until the node has all, and throw if it cannot.
#pragma once

#include "fs/layer/layer.h"
#include "layerstore/core/environment.h"

namespace dsec {

enum class PrefetchResult { kHadAll, kFetched, kNoProfile };

PrefetchResult PrefetchWhole(Layer& layer);
PrefetchResult PrefetchProfile(Layer& layer, const std::optional<Environment>& lender);

}  // namespace dsec
