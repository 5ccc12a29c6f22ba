#pragma once

#include <map>
#include <set>
#include <vector>

#include "layerstore/gc/pack_usage.h"
#include "layerstore/gc/reachable.h"

namespace dsec {

// A store's packs, and which of them reachable layers and their profiles use.
class LivePacks {
 public:
  // Throws unless it could read the locations of every layer that is required.
  LivePacks(ObjectStore& store, const Reachable& reach);

  // All that were there before the layers were read, profiles' packs too.
  const std::map<PackId, ObjectInfo>& stored() const { return stored_; }
  bool Has(const PackId& pack) const { return usage_.Has(pack) || of_profiles_.contains(pack); }
  // Where the reachable layers may have profiles, each with a layer that it serves.
  const std::map<std::string, LayerRef>& profile_keys() const { return profile_keys_; }
  // Those of them that have a trace of a layer which is not reachable.
  const std::vector<std::string>& stale_profiles() const { return stale_profiles_; }

  const PackUsage& usage() const { return usage_; }
  // By its number in usage().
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
