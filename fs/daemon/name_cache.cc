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

// The least time for which content outlives its name. After it, the content is looked for again.
constexpr Duration kLongestTrust = std::chrono::hours(1);

Ref Exactly(const Ref& ref) { return {.name = ref.name, .environment = ref.environment}; }

}  // namespace

Path NameCache::FileOf(const std::vector<ChunkFetcher*>& stores, const LayerRef& name) const {
  // A digest means the same everywhere.
  const std::string scope = name.digest() ? "" : '\0' + layers_.stores().ScopeOf(stores);
  return root_.names() / Sha256(name.ToString() + scope).Hex();
}

StoreList NameCache::WithRescued(std::vector<ChunkFetcher*> stores, const Digest& digest) const {
  std::ranges::copy(layers_.RescuedCopy(digest), std::back_inserter(stores));
  return StoresOf(stores);
}

// A layer that the node has no copy of is found missing when it is loaded.
void NameCache::ConfirmContent(const std::vector<ChunkFetcher*>& stores, const Ref& ref) const {
  const std::vector<LayerRef> layers = ref.Layers();
  ParallelFor(layers.size(), kMaxLayers, [&](size_t i) {
    const Digest& digest = *layers[i].digest();
    if (!LayerFiles::IsIn(root_.layers(), digest)) return;
    const StoreList sources = WithRescued(stores, digest);
    try {
      FromAnyStore(sources, layers[i].Label(), [&](ObjectStore& store, const ReadOptions& options) {
        ReadManifestObject(store, digest, options);
      });
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::kDamaged) return;  // The node has a good copy.
      // A filesystem that is not mounted has lost nothing.
      const auto is_there = [](const auto& store) { return IsStore(*store); };
      if (error.kind() != ErrorKind::kNotFound || std::ranges::all_of(sources, is_there)) throw;
      Fail(ErrorKind::kUnavailable, "{}", error.what());
    }
  });
}

Ref NameCache::Ask(const std::vector<ChunkFetcher*>& stores, const LayerRef& name,
                   const std::optional<Ref>& known) const {
  const Path file = FileOf(stores, name);
  try {
    Ref ref = !name.digest() ? dsec::LookUp(StoresOf(stores), name)
              : known        ? *known
                             : dsec::LookUp(WithRescued(stores, *name.digest()), name);
    if (name.digest()) ConfirmContent(stores, ref);
    if (stores.front()->store()->IsLocal() && (known || !name.digest())) return ref;
    BestEffort([&] {
      if (!name.Moves()) ReplaceFile(file, EncodeSealed(ref));
      // A sandbox is mounted by the digest that its name gave.
      if (!name.digest()) ReplaceFile(FileOf(stores, ref.name), EncodeSealed(Exactly(ref)));
    });
    return ref;
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kNotFound) unlink(file.c_str());
    throw;
  }
}

Ref NameCache::LookUp(const std::vector<ChunkFetcher*>& stores, const LayerRef& name) const {
  // A directory is no slower to ask than this cache, and then a change shows at once.
  const bool is_local = stores.front()->store()->IsLocal();
  if (name.Moves() || (is_local && !name.digest())) return Ask(stores, name, std::nullopt);

  const Path file = FileOf(stores, name);
  std::optional<Ref> known;
  auto asked = std::chrono::file_clock::now();
  BestEffort([&] {
    asked = last_write_time(file);
    known = Ref::Decode(ReadFile(file));
  });
  std::error_code never;
  const bool doubted = is_local || last_write_time(root_.names_doubted(), never) >= asked;
  const Duration trusted = std::min(time_to_live_, kLongestTrust);
  const auto age = std::chrono::abs(std::chrono::file_clock::now() - asked);
  if (known && !doubted && age < trusted) {
    // A name in steady use is refreshed before it expires, so that no start ever waits for it.
    if (age > trusted / 2)
      layers_.background().Run([=, this] { BestEffort([&] { Ask(stores, name, known); }); });
    return *known;
  }
  try {
    return Ask(stores, name, known);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kUnavailable) throw;
    if (known) return *known;
    if (name.digest() && name.kind().value_or(Kind::kEnvironment) != Kind::kEnvironment)
      return {name};
    throw;
  }
}

}  // namespace dsec
