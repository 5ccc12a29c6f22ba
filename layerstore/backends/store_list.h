// Reading from a store with fallbacks, and checking or creating the marker that makes a location a
// store.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "layerstore/backends/object_store.h"

namespace dsec {

using StoreList = std::vector<std::shared_ptr<ObjectStore>>;

StoreList OpenStores(const std::vector<std::string>& locations);
// Returns a list that refers to `store` without owning it.
StoreList Alone(ObjectStore& store);

// Calls `read` with each store in turn, until one call returns without throwing. A store that was
// unavailable or returned damaged bytes is then retried, with `options.revalidate` set. If all
// attempts fail, the error names `what` and the store.
void FromAnyStore(const StoreList& stores, const std::string& what,
                  const std::function<void(ObjectStore& store, const ReadOptions& options)>& read);

// Whether `store` has a store's marker. Throws if its format is newer than this release.
bool IsStore(ObjectStore& store);

// Throws unless IsStore() is true.
void RequireStore(ObjectStore& store);

// Prepares `store` for writing, by creating the marker if the location is empty. Throws if the
// location holds other data.
void PrepareStore(ObjectStore& store);

}  // namespace dsec
