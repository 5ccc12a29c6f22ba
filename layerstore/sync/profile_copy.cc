#include "layerstore/sync/profile_copy.h"

#include <algorithm>
#include <future>
#include <mutex>

#include "base/error.h"
#include "base/thread_pool.h"
#include "layerstore/format/keys.h"
#include "layerstore/publish/profile_transfer.h"
#include "layerstore/read/profile_store.h"

namespace dsec {
namespace {

// Each profile that is being copied holds a pack in memory.
constexpr size_t kProfilesAtOnce = 3;

struct ProfileCopier {
  ObjectStore& from;
  ObjectStore& to;
  const Condemned& condemned;
  const bool dry_run;
  const std::function<void(const SyncTotals&)>& add;
  std::set<Digest> chosen;

  std::mutex mutex;  // Guards `packs`, which profiles share.
  std::map<PackId, std::shared_future<bool>> packs;

  void Copy(const std::string& key, const LayerRef& layer) {
    Profile profile = ReadProfileAt(from, key);
    if (profile.traces.empty()) return;
    Profile present = ReadProfileAt(to, key);
    std::erase_if(profile.traces, [&](Trace& trace) {
      return !(chosen.contains(trace.layer) ? CopyPack(trace) : Fit(trace, layer, present));
    });
    const auto is_present = [&](const Trace& trace) {
      // What TO's own nodes have learned about a command is at least as good.
      return std::ranges::any_of(present.traces, [&](const Trace& theirs) {
        return theirs == trace || (!trace.requested && !trace.has_pack() &&
                                   theirs.command == trace.command && theirs.layer == trace.layer);
      });
    };
    std::erase_if(profile.traces, is_present);
    if (profile.traces.empty()) return;
    add({.profile_bytes = profile.Encode().size()});
    if (dry_run) return;
    UpdateProfile(to, key, [&](Profile& target) {
      for (size_t i = profile.traces.size(); i-- > 0;) target.Add(profile.traces[i]);
      return true;
    });
    if (!key.starts_with(keys::kLayerProfiles)) return;
    for (const Trace& trace : profile.traces) {
      for (const std::string& list : LenderKeys(trace)) {
        const Lenders::Entry entry{trace.layer, trace.command};
        if (std::ranges::count(ReadLenders(from, list).entries, entry) > 0)
          AddLender(to, list, trace);
      }
    }
  }

  // Rewrites `trace` for `layer`. Returns whether the result is worth copying.
  bool Fit(Trace& trace, const LayerRef& layer, const Profile& present) {
    const auto is_its = [&](const Trace& other) {
      return other.command == trace.command && other.layer == *layer.digest();
    };
    if (std::ranges::any_of(present.traces, is_its)) return false;
    try {
      const StoredLayer stored(Alone(from), layer);
      trace = FittedTrace(trace, stored).trace();
      return !trace.reads.empty();
    } catch (const Error& error) {
      if (!error.IsLoss()) throw;  // Copying the layer will report the loss.
      return false;
    }
  }

  // The copy keeps the pack's id, so that the next sync recognises it. Returns whether TO has the
  // pack.
  bool CopyPack(const Trace& trace) {
    if (!trace.has_pack()) return true;
    const auto copy = [this, trace] {
      const std::string key = keys::ProfilePack(trace.pack);
      if (to.Size(key)) return true;
      if (condemned.Has(trace.pack)) return false;
      if (dry_run) {
        add({.profile_bytes = from.Size(key).value_or(0)});
        return true;
      }
      const std::string pack = from.GetIfExists(key).value_or("");
      if (pack.empty() || !IsPackOf(trace, pack)) return false;
      to.Put(key, pack);
      add({.profile_bytes = pack.size()});
      return true;
    };
    std::unique_lock lock(mutex);
    const auto [entry, is_new] = packs.try_emplace(trace.pack);
    if (is_new) entry->second = std::async(std::launch::deferred, copy).share();
    const std::shared_future<bool> copied = entry->second;
    lock.unlock();
    return copied.get();
  }
};

}  // namespace

void CopyProfiles(ObjectStore& from, ObjectStore& to, const std::vector<LayerToCopy*>& layers,
                  const Condemned& condemned, bool dry_run,
                  const std::function<void(const SyncTotals&)>& add) {
  ProfileCopier copier{from, to, condemned, dry_run, add};
  // Layers come oldest first, so a name's profile goes with its newest version.
  std::map<std::string, LayerRef> served;
  for (const LayerToCopy* layer : layers) {
    copier.chosen.insert(layer->digest());
    for (const LayerRef& name : layer->names) {
      for (const std::string& key : ProfileKeys(name)) served[key] = name;
    }
  }
  const std::vector<std::pair<std::string, LayerRef>> profiles(served.begin(), served.end());
  ParallelFor(profiles.size(), kProfilesAtOnce,
              [&](size_t i) { copier.Copy(profiles[i].first, profiles[i].second); });
}

}  // namespace dsec
