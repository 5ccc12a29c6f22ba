// Fills the node's cache before a job, for `dsecfsd prefetch`. Both functions block until the node
// has the chunks, and throw if it cannot get them.
#pragma once

#include "fs/layer/layer.h"
#include "layerstore/core/environment.h"

namespace dsec {

enum class PrefetchResult { kHadAll, kFetched, kNoProfile };

PrefetchResult PrefetchWhole(Layer& layer);
PrefetchResult PrefetchProfile(Layer& layer, const std::optional<Environment>& lender);

}  // namespace dsec
