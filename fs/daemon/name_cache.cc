#include "fs/daemon/name_cache.h"

#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "base/files.h"
#include "layerstore/format/sha256.h"
#include "layerstore/read/layer_objects.h"
#include "layerstore/read/resolve.h"

namespace dsec {
namespace {

// Garbage collection keeps content for at least this long after its name is removed. An older entry
// must be checked against the store again.
constexpr Duration kLongestTrust = std::chrono::hours(1);

Ref WithoutTimes(const Ref& ref) { return {.name = ref.name, .environment = ref.environment}; }

}  // namespace

Path NameCache::FileOf(const std::vector<ChunkFetcher*>& stores, const LayerRef& name) const {
  // A name with a digest means the same in every store, so its entry is shared.
  const std::string scope = name.digest() ? "" : '\0' + layers_.stores().ScopeOf(stores);
  return root_.names() / Sha256(name.ToString() + scope).Hex();
}

StoreList NameCache::WithLocalCopy(std::vector<ChunkFetcher*> stores, const Digest& digest) const {
  std::ranges::copy(layers_.LocalCopyOf(digest), std::back_inserter(stores));
  return StoresOf(stores);
}

// Checks that the stores still have the layers whose metadata the node has cached. Other layers
// need no check, since loading them fails if they are missing.
void NameCache::ConfirmContent(const std::vector<ChunkFetcher*>& stores, const Ref& ref) const {
  const std::vector<LayerRef> layers = ref.Layers();
  ParallelFor(layers.size(), kMaxLayers, [&](size_t i) {
    const Digest& digest = *layers[i].digest();
    if (!LayerFiles::IsIn(root_.layers(), digest)) return;
    const StoreList sources = WithLocalCopy(stores, digest);
    try {
      FromAnyStore(sources, layers[i].Label(), [&](ObjectStore& store, const ReadOptions& options) {
        ReadManifestObject(store, digest, options);
      });
    } catch (const Error& error) {
      // The node's own copy of the manifest is good.
      if (error.kind() == ErrorKind::kDamaged) return;
      // If the store's marker is missing too, its filesystem is probably not mounted. That is an
      // outage, and not a deleted layer.
      const auto is_there = [](const auto& store) { return IsStore(*store); };
      if (error.kind() != ErrorKind::kNotFound || std::ranges::all_of(sources, is_there)) throw;
      Fail(ErrorKind::kUnavailable, "{}", error.what());
    }
  });
}

Ref NameCache::AskStores(const std::vector<ChunkFetcher*>& stores, const LayerRef& name,
                         const std::optional<Ref>& known) const {
  const Path file = FileOf(stores, name);
  try {
    Ref ref = !name.digest() ? dsec::LookUp(StoresOf(stores), name)
              : known        ? *known
                             : dsec::LookUp(WithLocalCopy(stores, *name.digest()), name);
    if (name.digest()) ConfirmContent(stores, ref);
    if (stores.front()->store()->IsLocal() && (known || !name.digest())) return ref;
    BestEffort([&] {
      if (!name.Moves()) ReplaceFile(file, EncodeSealed(ref));
      // Cache the name with its digest too, since that is the name under which a sandbox is
      // mounted.
      if (!name.digest()) ReplaceFile(FileOf(stores, ref.name), EncodeSealed(WithoutTimes(ref)));
    });
    return ref;
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kNotFound) unlink(file.c_str());
    throw;
  }
}

Ref NameCache::LookUp(const std::vector<ChunkFetcher*>& stores, const LayerRef& name) const {
  // A directory store is as fast to read as this cache, and reading it shows changes at once.
  const bool is_local = stores.front()->store()->IsLocal();
  if (name.Moves() || (is_local && !name.digest())) return AskStores(stores, name, std::nullopt);

  const Path file = FileOf(stores, name);
  std::optional<Ref> known;
  auto asked = std::chrono::file_clock::now();
  BestEffort([&] {
    asked = last_write_time(file);
    known = Ref::Decode(ReadFile(file));
  });
  std::error_code never;
  const bool invalidated = is_local || last_write_time(root_.names_doubted(), never) >= asked;
  const Duration trusted = std::min(time_to_live_, kLongestTrust);
  const auto age = std::chrono::abs(std::chrono::file_clock::now() - asked);
  if (known && !invalidated && age < trusted) {
    // Refresh a name in the background before it expires, so that a name in steady use never delays
    // a start.
    if (age > trusted / 2)
      layers_.background().Run([=, this] { BestEffort([&] { AskStores(stores, name, known); }); });
    return *known;
  }
  try {
    return AskStores(stores, name, known);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kUnavailable) throw;
    if (known) return *known;
    if (name.digest() && name.kind().value_or(Kind::kEnvironment) != Kind::kEnvironment)
      return {name};
    throw;
  }
}

}  // namespace dsec
