#pragma once

#include <map>
#include <mutex>

#include "base/units.h"
#include "layerstore/backends/store_list.h"
#include "layerstore/core/names.h"

namespace dsec {

// What a cloud node's first store has. Its other stores do not count, since reading from those is
// what overflow must avoid. Safe for concurrent use.
class CloudLayers {
 public:
  explicit CloudLayers(const std::string& store) : store_(OpenStores({store})) {}

  // The digest of an environment's list of layers, if all of them are there.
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
