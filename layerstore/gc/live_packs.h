// Finds which of a store's packs are used by reachable layers and their profiles.
#pragma once

#include <map>
#include <set>
#include <vector>

#include "layerstore/gc/pack_usage.h"
#include "layerstore/gc/reachable.h"

namespace dsec {

// A view of the store at the time of construction.
class LivePacks {
 public:
  // Throws unless it could read the locations of every layer that is required.
  LivePacks(ObjectStore& store, const Reachable& reachable);

  // Every pack that existed before the layers were read, including the packs of profiles.
  const std::map<PackId, ObjectInfo>& stored() const { return stored_; }
  bool Has(const PackId& pack) const { return usage_.Has(pack) || of_profiles_.contains(pack); }
  // The keys at which reachable layers may have profiles, each with one layer that uses the key.
  const std::map<std::string, LayerRef>& profile_keys() const { return profile_keys_; }
  // The keys of the profiles that have a trace of an unreachable layer.
  const std::vector<std::string>& stale_profiles() const { return stale_profiles_; }

  const PackUsage& usage() const { return usage_; }
  // Returns the layer that has this number in usage().
  const LayerRef& layer(uint32_t number) const { return layers_[number]; }

 private:
  std::map<PackId, ObjectInfo> stored_;
  std::vector<LayerRef> layers_;
  PackUsage usage_;
  std::map<std::string, LayerRef> profile_keys_;
  std::vector<std::string> stale_profiles_;
  std::set<PackId> of_profiles_;
};

}  // namespace dsec
