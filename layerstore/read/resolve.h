// Resolves the names that a user wrote into a stack of layers with digests.
#pragma once

#include <functional>
#include <vector>

#include "layerstore/backends/store_list.h"
#include "layerstore/core/environment.h"
#include "layerstore/read/refs.h"

namespace dsec {

// Returns the ref for `name`, in at most one round trip. A layer name that includes a digest needs
// no request, and is not checked for existence.
Ref LookUp(const StoreList& stores, const LayerRef& name);

// Returns the layers of `ref`, followed by any other layers in `store` that its snapshots were made
// on.
std::vector<LayerRef> LayersWithBases(ObjectStore& store, const Ref& ref);

// Looks up all `names` in parallel, and stacks their layers in order.
Environment Resolve(const std::vector<LayerRef>& names,
                    const std::function<Ref(const LayerRef&)>& look_up);
Environment Resolve(const std::vector<LayerRef>& names, const StoreList& stores);

}  // namespace dsec
