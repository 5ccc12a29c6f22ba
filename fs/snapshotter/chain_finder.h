// Asks the stores whether they have an image's layer, while an engine pulls it.
#pragma once

#include <mutex>

#include "layerstore/backends/store_list.h"
#include "layerstore/core/names.h"

namespace dsec {

// Safe for concurrent use.
class ChainFinder {
 public:
  explicit ChainFinder(StoreList stores)
      : stores_(std::move(stores)), shunned_until_(stores_.size()) {}

  // Returns the layers of the chain, or none if the engine must download it. A problem with a store
  // is logged, and never thrown. `known` are layers whose presence need not be checked again.
  std::vector<LayerRef> Find(const std::string& chain, const std::vector<LayerRef>& known);

 private:
  const StoreList stores_;
  std::mutex mutex_;
  std::vector<Clock::time_point> shunned_until_;  // For each store.
};

}  // namespace dsec
