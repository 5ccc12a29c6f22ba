// A store and its fallbacks.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "layerstore/backends/object_store.h"

namespace dsec {

using StoreList = std::vector<std::shared_ptr<ObjectStore>>;

StoreList OpenStores(const std::vector<std::string>& locations);
// A list of one, which does not own it.
StoreList Alone(ObjectStore& store);

// Calls `read` with each store in turn, until it returns without throwing. Stores that were
// unavailable or gave damaged bytes get a few more tries, with `options.revalidate` set. The
// error names `what` and the store.
void FromAnyStore(const StoreList& stores, const std::string& what,
                  const std::function<void(ObjectStore& store, const ReadOptions& options)>& read);

// Whether `store` has been made. Refuses one of a newer format.
bool IsStore(ObjectStore& store);

// The same, but refuses anything else.
void RequireStore(ObjectStore& store);

// Readies `store` for writing: makes it if it is empty, and refuses a place that holds other data.
void PrepareStore(ObjectStore& store);

}  // namespace dsec
