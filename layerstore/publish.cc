#include "layerstore/publish.h"

#include <algorithm>

#include "base/error.h"
#include "layerstore/keys.h"
#include "layerstore/layer_objects.h"
#include "layerstore/refs.h"
#include "layerstore/sha256.h"

namespace dsec {
namespace {

// The condemned lists come first: a collector deletes its list only after what the list names,
// so whatever is both unlisted and present afterwards is safe.
void CheckLayerIsSafe(ObjectStore& store, const Condemned& condemned, const LayerRef& layer) {
  const Digest& digest = *layer.digest();
  const auto require = [&](const std::string& key, uint64_t least_size = 1) {
    if (store.Size(key).value_or(0) < least_size) {
      Fail("{} needs {}, which is missing or cut short; build it again in this store",
           layer.Label(), key);
    }
  };
  for (const auto key : {keys::Manifest, keys::Metadata, keys::ChunkList, keys::Locations}) {
    require(key(digest));
  }
  const Locations locations = ReadLocations(store, digest);
  condemned.CheckSafe(digest, locations.packs);
  std::vector<uint64_t> ends(locations.packs.size());
  for (const auto& [pack, offset, size] : locations.chunks) {
    ends[pack] = std::max<uint64_t>(ends[pack], offset + size);
  }
  for (size_t i = 0; i < ends.size(); ++i) require(keys::Pack(locations.packs[i]), ends[i]);
}

}  // namespace

bool HasWholeLayer(ObjectStore& store, const Digest& layer, const Condemned& condemned) {
  return BestEffort([&] {
    const Manifest manifest = ReadManifest(store, layer);
    CheckMetadata(manifest, StreamMetadata(store, layer, {}, [](std::string_view) {}));
    ReadChunkList(store, layer, manifest);
    CheckLayerIsSafe(store, condemned, LayerRef(layer));
  });
}

void WriteLayer(ObjectStore& store, const NewLayer& layer,
                const std::function<void()>& keep_packs) {
  store.Put(keys::Metadata(layer.digest), CompressMetadata(layer.metadata));
  store.Put(keys::ChunkList(layer.digest), layer.chunk_list);
  const std::string key = keys::Locations(layer.digest);
  const std::string locations = layer.locations.Encode();
  try {
    store.Put(key, locations);
  } catch (...) {
    // A write that failed may still have arrived.
    bool absent = false;
    BestEffort([&] { absent = !store.Size(key); });
    if (!absent) keep_packs();
    throw;
  }
  keep_packs();
  store.Put(keys::Manifest(layer.digest), layer.manifest.Encode());
}

void TagLayer(ObjectStore& store, const LayerRef& tag, const Digest& layer, bool force) {
  const Ref ref{tag.PinnedTo(layer), UnixSeconds()};
  const Condemned condemned(store);
  CheckLayerIsSafe(store, condemned, ref.name);
  condemned.CheckFresh();
  WriteRef(store, ref, force);
}

Digest PublishEnvironment(ObjectStore& store, const LayerRef& tag, const Environment& environment,
                          bool force) {
  const std::string object = environment.Encode();
  const Digest digest = Sha256(object);
  CheckTagIsFree(store, tag, digest, force);
  const Condemned condemned(store);
  condemned.CheckSafe(digest, {});
  for (const LayerRef& layer : environment.layers) CheckLayerIsSafe(store, condemned, layer);
  store.Put(keys::Manifest(digest), object);
  condemned.CheckFresh();
  WriteRef(store, {tag.PinnedTo(digest), UnixSeconds(), object}, force);
  return digest;
}

}  // namespace dsec
