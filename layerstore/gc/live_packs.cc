#include "layerstore/gc/live_packs.h"

#include <algorithm>

#include "base/error.h"
#include "base/thread_pool.h"
#include "layerstore/format/keys.h"
#include "layerstore/format/profile.h"
#include "layerstore/read/layer_objects.h"
#include "layerstore/read/profile_store.h"

namespace dsec {

LivePacks::LivePacks(ObjectStore& store, const Reachable& reachable) {
  for (const char* folder : {keys::kPacks, keys::kProfilePacks}) {
    store.Scan(folder, [this](const ObjectInfo& object) {
      if (const auto id = keys::PackOf(object.key)) stored_.emplace(*id, object);
      return true;
    });
  }
  for (const auto& [digest, layer] : reachable.layers) {
    layers_.push_back(layer.names.front());
    for (const LayerRef& name : layer.names) {
      for (const std::string& key : ProfileKeys(name)) {
        const auto [entry, is_new] = profile_keys_.try_emplace(key, name);
        if (layer.hold.required) entry->second = name;
      }
    }
  }
  ParallelFor(layers_.size(), kObjectsAtOnce, [&](size_t i) {
    const Digest& digest = *layers_[i].digest();
    try {
      usage_.Add(static_cast<uint32_t>(i), ReadLocations(store, digest));
    } catch (const Error& error) {
      if (reachable.layers.at(digest).hold.required || !error.IsLoss())
        throw error.Within(layers_[i].Label());
    }
  });

  // Most layers have no profile, so one listing is cheaper than a request for each layer.
  std::vector<std::string> profiles;
  for (const char* folder : {keys::kLayerProfiles, keys::kNameProfiles}) {
    for (std::string& key : store.List(folder)) {
      if (profile_keys_.contains(key)) profiles.push_back(std::move(key));
    }
  }
  std::mutex mutex;
  ParallelFor(profiles.size(), kObjectsAtOnce, [&](size_t i) {
    const Profile profile = ReadProfileAt(store, profiles[i]);
    const std::scoped_lock lock(mutex);
    for (const Trace& trace : profile.traces) of_profiles_.insert(trace.pack);
    const auto is_reached = [&](const Trace& trace) { return reachable.Has(trace.layer); };
    if (!std::ranges::all_of(profile.traces, is_reached)) stale_profiles_.push_back(profiles[i]);
  });
}

}  // namespace dsec
