#include "layerstore/gc/disk_usage.h"

#include <algorithm>

#include "base/error.h"
#include "base/thread_pool.h"
#include "layerstore/format/keys.h"
#include "layerstore/gc/pack_usage.h"
#include "layerstore/gc/reachable.h"
#include "layerstore/read/layer_objects.h"

namespace dsec {

DiskUsage MeasureDiskUsage(ObjectStore& store) {
  Reachable reachable = FindReachable(store, std::nullopt);
  DiskUsage usage;
  std::map<Digest, uint64_t> metadata_bytes;
  store.Scan("", [&](const ObjectInfo& object) {
    const std::string& key = object.key;
    usage.stored_bytes += object.size;
    if (key.starts_with("profiles/")) usage.profile_bytes += object.size;
    if (key.starts_with("index/")) usage.index_bytes += object.size;
    if (const auto layer = keys::OwnerOf(key)) metadata_bytes[*layer] += object.size;
    return true;
  });
  for (auto& [digest, layer] : reachable.layers) {
    const uint64_t own = metadata_bytes[digest];
    usage.layers.push_back({std::move(layer.names), layer.unpacked_bytes, own, own});
    usage.logical_bytes += layer.unpacked_bytes;
    usage.unique_bytes += own;
  }
  std::ranges::sort(usage.layers, {},
                    [](const DiskUsage::Layer& layer) { return layer.names.front().ToString(); });

  PackUsage packs;
  ParallelFor(usage.layers.size(), kObjectsAtOnce, [&](size_t i) {
    const LayerRef& name = usage.layers[i].names.front();
    try {
      usage.layers[i].stored_bytes +=
          packs.Add(static_cast<uint32_t>(i), ReadLocations(store, *name.digest()));
    } catch (const Error& error) {
      throw error.Within(name.Label());
    }
  });
  packs.ForEachStretch([&](uint64_t bytes, const std::set<uint32_t>& layers) {
    usage.unique_bytes += bytes;
    if (layers.size() == 1) usage.layers[*layers.begin()].unique_bytes += bytes;
  });
  return usage;
}

}  // namespace dsec
