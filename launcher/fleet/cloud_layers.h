// Decides whether a cloud node has the layers to run an environment.
#pragma once

#include <map>
#include <mutex>

#include "base/units.h"
#include "layerstore/backends/store_list.h"
#include "layerstore/core/names.h"

namespace dsec {

// Checks which environments are in a cloud node's first store. The other stores do not count,
// because work that overflows to the cloud must not read from them. Safe for concurrent use.
class CloudLayers {
 public:
  explicit CloudLayers(const std::string& store) : store_(OpenStores({store})) {}

  // Returns DigestOfLayers() for the environment, or nothing if the store lacks any of its layers.
  std::optional<std::string> Find(const std::string& environment);

 private:
  struct Known {
    std::optional<std::string> layers;
    Clock::time_point until;
  };

  const StoreList store_;
  std::mutex mutex_;  // Guards the one below.
  std::map<std::string, Known> known_;
};

std::string DigestOfLayers(const std::vector<LayerRef>& layers);

}  // namespace dsec
