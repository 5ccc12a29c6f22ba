#include "layerstore/publish/publish.h"

#include <algorithm>
#include <atomic>

#include "base/error.h"
#include "base/thread_pool.h"
#include "layerstore/format/keys.h"
#include "layerstore/format/sha256.h"
#include "layerstore/publish/relocate.h"
#include "layerstore/read/layer_objects.h"
#include "layerstore/read/resolve.h"

namespace dsec {
namespace {

constexpr size_t kLayersSecuredAtOnce = 4;
// A round that moves chunks must be followed by a round that finds nothing to move.
constexpr int kRounds = 4;

[[noreturn]] void FailCollected(const LayerRef& name) {
  Fail(ErrorKind::kUnavailable,
       "garbage collection is removing data that {} needs; run this again when it has finished",
       name.Label());
}

[[noreturn]] void FailMissing(const LayerRef& layer, const std::string& key) {
  Fail(ErrorKind::kNotFound,
       "{} needs {}, which is missing or cut short; build it again in this store", layer.Label(),
       key);
}

// Throws if any of the layer's objects or packs is missing or cut short.
void RequireObjects(ObjectStore& store, const LayerRef& layer, const Locations& locations) {
  std::vector<std::pair<std::string, uint64_t>> least_sizes;
  least_sizes.reserve(locations.packs.size());
  for (const PackId& pack : locations.packs) least_sizes.emplace_back(keys::Pack(pack), 1);
  for (const auto& [pack, offset, size] : locations.chunks) {
    least_sizes[pack].second = std::max<uint64_t>(least_sizes[pack].second, offset + size);
  }
  for (const auto key : {keys::Manifest, keys::Metadata, keys::ChunkList}) {
    least_sizes.emplace_back(key(*layer.digest()), 1);
  }
  ParallelFor(least_sizes.size(), 2 * kObjectsAtOnce, [&](size_t i) {
    const auto& [key, least] = least_sizes[i];
    if (store.Size(key).value_or(0) < least) FailMissing(layer, key);
  });
}

bool UsesCondemned(const Locations& locations, const Condemned& condemned) {
  return std::ranges::any_of(locations.packs,
                             [&](const PackId& pack) { return condemned.Has(pack); });
}

// Returns false if the layer uses a condemned pack. The condemned lists must have been read before
// this call. A collector deletes a list only after the objects in it, so an object that was not
// listed then and still exists now is safe.
bool IsSafe(ObjectStore& store, const Condemned& condemned, const LayerRef& layer) {
  const Digest& digest = *layer.digest();
  if (condemned.Has(digest)) FailCollected(layer);
  const auto object = store.GetIfExists(keys::Locations(digest), {.revalidate = true});
  if (!object) FailMissing(layer, keys::Locations(digest));
  const Locations locations = Locations::Decode(*object);
  if (locations.layer != digest) FailMissing(layer, keys::Locations(digest));
  if (UsesCondemned(locations, condemned)) return false;
  RequireObjects(store, layer, locations);
  return true;
}

void RefuseKnownDamage(ObjectStore& store, const Ref& ref) {
  ChunkChecker checker(store);
  checker.ReadRecords();
  if (checker.damage().empty()) return;
  for (const LayerRef& layer : ref.Layers()) {
    const auto object = store.GetIfExists(keys::Locations(*layer.digest()), {.revalidate = true});
    if (!object) FailMissing(layer, keys::Locations(*layer.digest()));
    const Locations locations = Locations::Decode(*object);
    const auto is_damaged = [&](const PackId& pack) { return checker.IsDamaged(pack); };
    if (std::ranges::none_of(locations.packs, is_damaged)) continue;
    if (checker.FindFalse(ReadClaims(store, *layer.digest(), locations), Scrutiny::kSuspect)
            .empty())
      continue;
    Fail(ErrorKind::kDamaged,
         "{} has damaged chunks; build it again, or repair it with `verify --repair-from`",
         layer.Label());
  }
}

// A condemned pack is kept for a day, so a writer that needs it can still copy its chunks out.
void MoveOutOfCondemnedPacks(ObjectStore& store, const LayerRef& layer) {
  try {
    Relocator(store).Move(StoredLayer(Alone(store), layer),
                          [](size_t, const PackId&) { return false; });
  } catch (const Error& error) {
    if (!error.IsLoss()) throw;
    FailCollected(layer);
  }
}

}  // namespace

std::vector<Chunk> NewLayer::Chunks() const {
  std::vector<Chunk> chunks;
  for (size_t page = 0; page < manifest.pages.size(); ++page) {
    const auto bytes =
        std::string_view(chunk_list).substr(Manifest::PageOffset(page), manifest.PageSize(page));
    std::ranges::copy(manifest.DecodePage(page, bytes), std::back_inserter(chunks));
  }
  return chunks;
}

bool HasWholeLayer(ChunkChecker& checker, const Digest& layer, const Condemned& condemned,
                   Scrutiny scrutiny) {
  ObjectStore& store = checker.store();
  bool whole = false;
  BestEffort([&] {
    const Manifest manifest = ReadManifest(store, layer);
    CheckMetadata(manifest, StreamMetadata(store, layer, {}, [](std::string_view) {}));
    const std::vector<Chunk> chunks = ReadChunkList(store, layer, manifest);
    const Locations locations = ReadLocations(store, layer);
    CheckLocations(manifest, locations);
    if (condemned.Has(layer) || UsesCondemned(locations, condemned)) return;
    if (!checker.FindFalse(ClaimsOf(chunks, locations), scrutiny).empty()) return;
    RequireObjects(store, LayerRef(layer), locations);
    whole = true;
  });
  return whole;
}

void WriteLayerContent(ObjectStore& store, const Digest& layer, std::string_view metadata,
                       std::string_view chunk_list) {
  store.Put(keys::Metadata(layer), CompressMetadata(metadata));
  store.Put(keys::ChunkList(layer), chunk_list);
}

void CopyLayerContent(const StoredLayer& source, ObjectStore& store) {
  WriteLayerContent(store, source.digest(), source.metadata(),
                    Header(kChunkListType) + EncodePage(source.chunks()));
}

void WriteLayer(ObjectStore& store, const NewLayer& layer,
                const std::function<void()>& keep_packs) {
  WriteLayerContent(store, layer.digest, layer.metadata, layer.chunk_list);
  try {
    CommitLayer(store, layer.manifest, layer.locations);
  } catch (...) {
    // The write may have reached the store even though it failed, and then the packs are needed.
    bool absent = false;
    BestEffort([&] { absent = !store.Size(keys::Locations(layer.digest)); });
    if (!absent) keep_packs();
    throw;
  }
  keep_packs();
}

void CommitLayer(ObjectStore& store, const Manifest& manifest, const Locations& locations) {
  store.Put(keys::Locations(locations.layer), locations.Encode());
  store.Put(keys::Manifest(locations.layer), manifest.Encode());
}

void SecureTarget(ObjectStore& store, const Ref& ref) {
  const std::vector<LayerRef> layers = LayersWithBases(store, ref);
  for (int round = 0; round < kRounds; ++round) {
    const Condemned condemned(store);
    if (condemned.Has(ref.target())) break;
    std::atomic<bool> moved = false;
    ParallelFor(layers.size(), kLayersSecuredAtOnce, [&](size_t i) {
      if (IsSafe(store, condemned, layers[i])) return;
      MoveOutOfCondemnedPacks(store, layers[i]);
      moved = true;
    });
    if (moved) continue;
    if (ref.environment) store.Put(keys::Manifest(ref.target()), *ref.environment);
    condemned.CheckWithin(kLongestCommit);
    return;
  }
  FailCollected(ref.name);
}

void Publish(ObjectStore& store, const Ref& ref, bool force, const std::string& project) {
  RefuseKnownDamage(store, ref);
  SecureTarget(store, ref);
  WriteRef(store, ref, force, project);
}

void TagLayer(ObjectStore& store, const LayerRef& tag, const Digest& layer, bool force) {
  Publish(store, Ref::Now(tag.PinnedTo(layer)), force);
}

Digest PublishEnvironment(ObjectStore& store, const LayerRef& tag, const Environment& environment,
                          bool force) {
  const std::string object = environment.Encode();
  const Digest digest = Sha256(object);
  CheckTagIsFree(store, tag, digest, force);
  Publish(store, Ref::Now(tag.PinnedTo(digest), object), force, environment.project);
  return digest;
}

}  // namespace dsec
