#include "layerstore/gc/profile_upkeep.h"

#include "base/thread_pool.h"
#include "layerstore/format/keys.h"
#include "layerstore/publish/profile_transfer.h"
#include "layerstore/read/profile_store.h"
#include "layerstore/read/refs.h"

namespace dsec {
namespace {

// A layer counts as much used if this many names lead to it, as to the base of many tasks.
constexpr size_t kUsersOfPackedLayer = 16;

// A name's profile should serve its newest version.
LayerRef LayerServedBy(ObjectStore& store, const Reachable& reachable, const std::string& key,
                       const LayerRef& any) {
  const auto newest = key.starts_with(keys::kNameProfiles) ? FindNewest(store, any) : std::nullopt;
  const bool is_named =
      newest && reachable.layers.contains(*newest) && reachable.layers.at(*newest).hold.required;
  return is_named ? any.PinnedTo(*newest) : any;
}

bool PackProfileOf(ObjectStore& store, const LayerRef& layer, const Condemned& condemned) {
  const std::string key = keys::ProfileOfLayer(*layer.digest());
  std::optional<StoredLayer> stored;
  bool changed = false;
  for (const Trace& trace : ReadProfileAt(store, key).traces) {
    if (trace.has_pack()) continue;
    if (!stored) stored.emplace(Alone(store), layer);
    const FittedTrace fitted(trace, *stored);
    if (!fitted.GainsFromPack()) continue;
    const Trace packed = fitted.WritePack(store, condemned);
    UpdateProfile(store, key, [&](Profile& profile) {
      const auto same = std::ranges::find(profile.traces, trace);
      if (same == profile.traces.end()) return false;
      *same = packed;
      return true;
    });
    changed = true;
  }
  return changed;
}

}  // namespace

void RefitProfiles(ObjectStore& store, const Reachable& reachable, const LivePacks& live) {
  const auto is_stale = [&](const Trace& trace) { return !reachable.Has(trace.layer); };
  for (const std::string& key : live.stale_profiles()) {
    try {
      const LayerRef layer = LayerServedBy(store, reachable, key, live.profile_keys().at(key));
      bool is_empty = false;
      UpdateProfile(store, key, [&](Profile& profile) {
        const bool had_stale = std::ranges::any_of(profile.traces, is_stale);
        profile = FitProfile(store, layer, std::move(profile), is_stale);
        is_empty = profile.traces.empty();
        return had_stale && !is_empty;
      });
      if (is_empty) store.Delete(key);
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::kUnavailable) throw;
      store.Delete(key);  // This works on a full store too.
    }
  }
}

bool PackProfiles(ObjectStore& store, const Reachable& reachable) {
  const Condemned condemned(store);
  bool changed = false;
  for (const auto& [digest, layer] : reachable.layers) {
    if (layer.hold.users >= kUsersOfPackedLayer)
      changed |= PackProfileOf(store, layer.names.front(), condemned);
  }
  return changed;
}

std::vector<ObjectInfo> PruneLenders(ObjectStore& store, const Reachable& reachable, int64_t time,
                                     bool dry_run) {
  std::vector<ObjectInfo> lists = store.Inventory(keys::kLenders);
  ParallelFor(lists.size(), kObjectsAtOnce, [&](size_t i) {
    Lenders lenders;
    const bool is_ours = lists[i].written < time && BestEffort([&] {
                           lenders =
                               DecodeSealed<Lenders>(store.Get(lists[i].key, {.revalidate = true}));
                         });
    const size_t dropped = std::erase_if(
        lenders.entries, [&](const Lenders::Entry& entry) { return !reachable.Has(entry.layer); });
    if (is_ours && lenders.entries.empty()) return;
    if (dropped > 0 && !dry_run) store.Put(lists[i].key, EncodeSealed(lenders));
    lists[i] = {};
  });
  std::erase_if(lists, [](const ObjectInfo& list) { return list.key.empty(); });
  return lists;
}

}  // namespace dsec
