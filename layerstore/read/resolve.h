// From what a user wrote to a list of digests.
#pragma once

#include <functional>
#include <vector>

#include "layerstore/backends/store_list.h"
#include "layerstore/core/environment.h"
#include "layerstore/read/refs.h"

namespace dsec {

// What `name` stands for, in one round trip at most. An exact layer name needs none, and is not
// checked for existence.
Ref LookUp(const StoreList& stores, const LayerRef& name);

// The layers of `ref`, and then the others in `store` that its snapshots stand on.
std::vector<LayerRef> LayersWithBases(ObjectStore& store, const Ref& ref);

// Looks all `names` up at once, and stacks what they stand for.
Environment Resolve(const std::vector<LayerRef>& names,
                    const std::function<Ref(const LayerRef&)>& look_up);
Environment Resolve(const std::vector<LayerRef>& names, const StoreList& stores);

}  // namespace dsec
