#include "fs/daemon/local_copies.h"

#include <algorithm>
#include <numeric>

#include "fs/log/log.h"
#include "layerstore/core/environment.h"
#include "layerstore/format/keys.h"
#include "layerstore/publish/publish.h"
#include "layerstore/publish/relocate.h"
#include "layerstore/read/layer_objects.h"

namespace dsec {
namespace {

bool IsMarkedForDeletion(const ContentInUse& content, const StoreLeases& leases) {
  const std::string mark = keys::Leaving(*content.use.name.digest());
  return std::ranges::any_of(content.stores, [&](const ChunkFetcher* store) {
    bool marked = false;
    if (leases.Covers(store)) return false;
    BestEffort([&] {
      marked = store->store()->GetIfExists(mark, {.revalidate = true, .once = true}).has_value();
    });
    return marked;
  });
}

void CopyWhole(const StoreList& stores, const LayerRef& name, ObjectStore& copies) {
  const Digest& digest = *name.digest();
  std::string object;
  FromAnyStore(stores, name.Label(), [&](ObjectStore& store, const ReadOptions& options) {
    object = ReadManifestObject(store, digest, options);
  });
  if (HasTag(Environment::kType, object)) return copies.Put(keys::Manifest(digest), object);

  const StoredLayer layer(stores, name);
  std::vector<size_t> all(layer.chunks().size());
  std::iota(all.begin(), all.end(), 0);
  IndexLog log(copies);
  PackWriter packs(log);
  CopyChunks(layer, all, packs);
  packs.Flush();
  packs.Keep();
  std::vector<ChunkPlace> places;
  places.reserve(all.size());
  for (const Chunk& chunk : layer.chunks()) places.push_back(*packs.Find(chunk.digest));
  CopyLayerContent(layer, copies);
  CommitLayer(copies, layer.manifest(), Locations::Of(digest, places));
}

void RemoveAllBut(const std::set<Digest>& needed, ObjectStore& copies) {
  const std::vector<std::string> objects = copies.List("");
  std::set<std::string> kept = {keys::kMarker};
  for (const std::string& key : objects) {
    const std::optional<Digest> owner = keys::OwnerOf(key);
    if (!owner || !needed.contains(*owner)) continue;
    kept.insert(key);
    if (key != keys::Locations(*owner)) continue;
    for (const PackId& pack : ReadLocations(copies, *owner).packs) kept.insert(keys::Pack(pack));
  }
  // Delete manifests first, since a manifest implies that the rest of its layer is present.
  for (const bool manifests : {true, false}) {
    for (const std::string& key : objects) {
      if (!kept.contains(key) && key.starts_with(keys::kManifests) == manifests) copies.Delete(key);
    }
  }
  copies.DeleteUnfinished(INT64_MAX);
}

}  // namespace

void CopyContentMarkedForDeletion(const std::vector<ContentInUse>& in_use,
                                  const StoreLeases& leases, LayerTable& layers,
                                  const Path& directory) {
  const std::shared_ptr<ObjectStore> copies = OpenDirectoryStore(directory);
  std::set<Digest> needed;
  for (const ContentInUse& content : in_use) needed.insert(*content.use.name.digest());
  BestEffort([&] { RemoveAllBut(needed, *copies); });

  ParallelFor(in_use.size(), kObjectsAtOnce, [&](size_t i) {
    const LayerRef& name = in_use[i].use.name;
    if (copies->Size(keys::Manifest(*name.digest())) || !IsMarkedForDeletion(in_use[i], leases))
      return;
    try {
      PrepareStore(*copies);
      CopyWhole(StoresOf(in_use[i].stores), name, *copies);
      if (const auto layer = layers.Find(*name.digest()))
        layer->source().AddStores(layers.LocalCopyOf(*name.digest()));
      Log(Severity::kInfo, "content_rescued", {{"name", name.ToString()}});
    } catch (const Error& error) {
      Log(Severity::kError, "rescue_failed", {{"name", name.ToString()}, {"error", error.what()}});
    }
  });
}

}  // namespace dsec
