#include "layerstore/gc/collector.h"

#include <algorithm>

#include "base/cleanup.h"
#include "base/error.h"
#include "base/files.h"
#include "base/thread_pool.h"
#include "layerstore/backends/store_list.h"
#include "layerstore/format/keys.h"
#include "layerstore/gc/deferred.h"
#include "layerstore/gc/leftovers.h"
#include "layerstore/gc/merge_duplicates.h"
#include "layerstore/gc/repack.h"
#include "layerstore/records/gc_protocol.h"

namespace dsec {
namespace {

using std::chrono::seconds;

constexpr Duration kManifestWait = kLongestCommit + std::chrono::minutes(1);
// The rest of kManifestHold is for skew, and for a delete that is slow to arrive.
constexpr int64_t kManifestDeadline = seconds(kManifestHold).count() / 2;

class Collector {
 public:
  Collector(ObjectStore& store, const CollectOptions& options)
      : store_(store),
        options_(options),
        alone_(options.grace == Duration(0)),
        start_(options.now()) {}

  CollectReport Run() && {
    // Before marking: a list is judged only by a mark that began after its wait.
    ReadLists();
    try {
      Mark();
    } catch (const Error& error) {
      throw error.Within("nothing was deleted, because not all that is in use could be read");
    }
    // Deleting comes before all that writes much, since the store may be full.
    options_.on_step("deleting");
    for (const auto& [key, list] : due_) CarryOut(key, list);
    if (alone_) CondemnPacks();
    if (!options_.dry_run) report_.deleted_other.bytes += store_.DeleteUnfinished(SettledBefore());
    const bool refits = !live_->stale_profiles().empty();
    Optionally("not repacked", [this] { Compact(); });
    if (!options_.dry_run &&
        (refits || report_.repacked_packs.count > 0 || !report_.warnings.empty()))
      ReadLivePacks();
    CondemnPacks();
    DeleteOthers(FindLeftovers(store_, reach_, *live_, SettledBefore()));
    if (!options_.dry_run) {
      options_.on_step("tidying the index");
      Optionally("the index was not tidied",
                 [this] { report_.indexed_packs = TidyIndex(store_, *live_, dead_, start_); });
    }
    const std::set<Digest> deleted = DeleteManifests();
    Optionally("the records of imports were not tidied", [&] {
      DeleteOthers(PruneConversions(store_, reach_, deleted, SettledBefore(), options_.dry_run));
    });
    CountWhatWaits(reach_, *live_, census_, Grace(), start_, report_);
    // A dry run has repacked nothing, but knows what would be left.
    if (options_.dry_run && alone_) report_.dead_in_packs = {};
    return std::move(report_);
  }

 private:
  // The objects of each unreachable layer or environment, with its manifest first.
  using Unreached = std::map<Digest, std::vector<ObjectInfo>>;

  // Writers may have been about to use whatever is newer than this.
  int64_t SettledBefore() const { return alone_ ? INT64_MAX : start_ - kPackWait; }

  // Even with a short grace, a tombstone from while we were marking must count.
  Duration Grace() const { return std::max<Duration>(options_.grace, kClockSkew); }

  Reachable FindWhatIsKept() const {
    return FindReach(
        store_,
        Lingering{.tombstones_since =
                      alone_ ? INT64_MAX : start_ - std::chrono::ceil<seconds>(Grace()).count(),
                  .leases_since = start_ - seconds(kLeaseLifetime).count(),
                  .other_leases = options_.leases});
  }

  // For steps that need space. On a full store, going on without them is what frees some.
  void Optionally(const std::string& failure, const std::function<void()>& step) {
    try {
      step();
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::kUnavailable) throw;
      report_.warnings.emplace_back(error.Within(failure).what());
    }
  }

  void Mark() {
    options_.on_step("marking");
    reach_ = FindWhatIsKept();
    ReadLivePacks();
  }

  void ReadLivePacks() { live_ = std::make_unique<LivePacks>(store_, reach_); }

  void Delete(const std::vector<std::string>& keys) {
    if (options_.dry_run) return;
    ParallelFor(keys.size(), kObjectsAtOnce, [&](size_t i) { store_.Delete(keys[i]); });
  }

  void DeletePacks(const std::vector<PackId>& packs) {
    std::vector<std::string> keys;
    for (const PackId& pack : packs) {
      const auto found = live_->stored().find(pack);
      if (found == live_->stored().end() || !dead_.insert(pack).second) continue;
      keys.push_back(found->second.key);
      report_.deleted_packs.Add(found->second.size);
    }
    Delete(keys);
  }

  void ReadLists() {
    for (const ObjectInfo& object : store_.Inventory(keys::kCondemned)) {
      auto list = alone_ ? CondemnedList() : ReadCondemnedList(store_, object.key);
      if (!list) continue;
      const int64_t age = start_ - std::max(list->time, object.written);
      if (alone_ ||
          age > (list->packs.empty() ? seconds(kManifestHold + kClockSkew).count() : kPackWait)) {
        due_.emplace(object.key, std::move(*list));
      } else {
        for (const PackId& pack : list->packs) waiting_.emplace(pack, start_ - age + kPackWait);
      }
    }
  }

  // Two collectors may judge a pack differently, and once the list is gone, writers may use those
  // that were spared. So the first verdict binds all. It is deleted after its list, and thus one
  // that is seen before the list is seen is the first.
  void CarryOut(const std::string& key, const CondemnedList& list) {
    PackVerdict verdict{list.packs};
    std::erase_if(verdict.packs, [this](const PackId& pack) { return live_->Has(pack); });
    const std::string verdict_key = keys::VerdictOf(key);
    if (!options_.dry_run && !list.packs.empty()) {
      if (!store_.Create(verdict_key, EncodeSealed(verdict))) {
        const auto first = store_.GetIfExists(verdict_key, {.revalidate = true});
        if (!first) return;
        // A damaged verdict spares all, which is safe. They will be condemned again.
        verdict = {};
        BestEffort([&] { verdict = DecodeSealed<PackVerdict>(*first); });
      }
      if (!store_.Size(key)) verdict = {};
    }
    DeletePacks(verdict.packs);
    Delete({key});
    Delete({verdict_key});
  }

  // Leaves dead bytes in packs that nothing uses, as far as that is due.
  void Compact() {
    if (!options_.dry_run) RefitProfiles(store_, reach_, *live_);
    options_.on_step("looking for duplicates");
    const Condemned condemned(store_);
    census_ = PackSurvey::Take(store_, *live_, condemned, SettledBefore());
    const Folded folded = FoldDuplicates(store_, *live_, census_, condemned, options_.dry_run);
    report_.folded_layers = {folded.layers, folded.bytes};
    if (folded.layers > 0) ReadLivePacks();

    const std::set<PackId> packs = FindPacksToRepack(
        *live_, census_, SettledBefore(), alone_ ? INT64_MAX : start_ - kRepackAge.count());
    if (options_.dry_run) {
      for (const PackId& pack : packs) report_.repacked_packs.Add(live_->usage().LiveBytes(pack));
      emptied_ = packs;
    } else if (!packs.empty()) {
      options_.on_step("repacking");
      report_.repacked_packs = {packs.size(),
                                Repack(store_, *live_, packs, census_.damage, report_.warnings)};
    }
  }

  void CondemnPacks() {
    CondemnedList list{options_.now()};
    for (const auto& [pack, object] : live_->stored()) {
      if (dead_.contains(pack) || (live_->Has(pack) && !emptied_.contains(pack))) continue;
      if (!waiting_.contains(pack) && object.written >= SettledBefore()) {
        report_.young_packs.Add(object.size, object.written + 2 * kPackWait);
        continue;
      }
      const auto [due, is_new] = waiting_.try_emplace(pack, list.time + kPackWait);
      if (is_new) list.packs.push_back(pack);
      if (!alone_) report_.condemned_packs.Add(object.size, due->second);
    }
    if (alone_) {
      DeletePacks(list.packs);
    } else if (!list.packs.empty() && !options_.dry_run) {
      store_.Put(keys::kCondemned + RandomHex(16), EncodeSealed(list));
    }
  }

  void DeleteOthers(const std::vector<ObjectInfo>& objects) {
    std::vector<std::string> keys;
    for (const ObjectInfo& object : objects) {
      keys.push_back(object.key);
      report_.deleted_other.Add(object.size);
    }
    Delete(keys);
  }

  void AnnounceLeaving(const Unreached& unreached) {
    if (options_.dry_run) return;
    std::set<Digest> leaving = reach_.Unnamed();
    for (const auto& [digest, objects] : alone_ ? Unreached() : unreached) leaving.insert(digest);
    Optionally("nodes without a lease were not warned", [&] { MarkAsLeaving(store_, leaving); });
  }

  Unreached FindDeadManifests() {
    Unreached dead;
    for (const char* folder : {keys::kManifests, keys::kLayers}) {
      store_.Scan(folder, [&](const ObjectInfo& object) {
        const auto owner = keys::OwnerOf(object.key);
        if (owner && !reach_.Has(*owner)) dead[*owner].push_back(object);
        return true;
      });
    }
    std::erase_if(dead, [this](const auto& entry) {
      return std::ranges::max(entry.second, {}, &ObjectInfo::written).written >= SettledBefore();
    });
    return dead;
  }

  // A manifest's key comes back whenever someone builds the same content, so a late delete could do
  // harm. Only the collector that wrote such a list acts on it, and only for a limited time.
  std::set<Digest> DeleteManifests() {
    Unreached dead = FindDeadManifests();
    AnnounceLeaving(dead);
    const std::vector<std::string> tombstones = reach_.expired_tombstones;
    CondemnedList list{options_.now()};
    Cleanup withdraw;
    if (!dead.empty() && !alone_ && !options_.dry_run) {
      for (const auto& [digest, objects] : dead) list.manifests.push_back(digest);
      const std::string key = keys::kCondemned + RandomHex(16);
      withdraw = Cleanup([this, key] { store_.Delete(key); });
      store_.Put(key, EncodeSealed(list));
      options_.on_step("waiting for writers that are publishing");
      options_.wait(kManifestWait);
      options_.on_step("marking again");
      const Reachable again = FindWhatIsKept();
      std::erase_if(dead, [&](const auto& entry) { return again.Has(entry.first); });
    }
    std::set<Digest> deleted;
    std::vector<const std::vector<ObjectInfo>*> groups;
    for (const auto& [digest, objects] : dead) {
      deleted.insert(digest);
      groups.push_back(&objects);
      ++report_.deleted_manifests.count;
      for (const ObjectInfo& object : objects) report_.deleted_manifests.bytes += object.size;
    }
    if (options_.dry_run) return deleted;
    options_.on_step("deleting");
    // After a failure, a delete may still be on its way, so the list must stay until it expires.
    Cleanup keep_list([&] { withdraw.Cancel(); });
    ParallelFor(groups.size(), kObjectsAtOnce, [&](size_t i) {
      for (const ObjectInfo& object : *groups[i]) {
        if (!alone_ && options_.now() - list.time > kManifestDeadline) {
          Fail("deleting layers took over {} minutes; run this again to go on",
               kManifestDeadline / 60);
        }
        store_.Delete(object.key);
      }
      if (!alone_) store_.Delete(keys::Leaving(*keys::OwnerOf(groups[i]->front().key)));
    });
    keep_list.Cancel();
    Delete(tombstones);
    return deleted;
  }

  ObjectStore& store_;
  const CollectOptions& options_;
  const bool alone_;
  const int64_t start_;

  std::map<std::string, CondemnedList> due_;
  std::map<PackId, int64_t> waiting_;  // In the other lists, with when those are due.
  Reachable reach_;
  std::unique_ptr<LivePacks> live_;
  PackSurvey census_;
  std::set<PackId> dead_;
  std::set<PackId> emptied_;  // What a dry run would have repacked.
  CollectReport report_;
};

}  // namespace

CollectReport CollectGarbage(ObjectStore& store, const CollectOptions& options) {
  RequireStore(store);
  try {
    return Collector(store, options).Run();
  } catch (const Error& error) {
    throw error.Within("store " + store.Name());
  }
}

}  // namespace dsec
