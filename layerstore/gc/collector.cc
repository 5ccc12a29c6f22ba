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
#include "layerstore/gc/profile_upkeep.h"
#include "layerstore/gc/repack.h"
#include "layerstore/records/gc_protocol.h"

namespace dsec {
namespace {

using std::chrono::seconds;

constexpr Duration kManifestWait = kLongestCommit + std::chrono::minutes(1);
// Manifests are deleted only in the first half of kManifestHold. The second half allows for clock
// skew, and for a delete that is slow to arrive.
constexpr int64_t kManifestDeadline = seconds(kManifestHold).count() / 2;

class Collector {
 public:
  Collector(ObjectStore& store, const CollectOptions& options)
      : store_(store),
        options_(options),
        is_only_writer_(options.grace == Duration(0)),
        start_(options.now()) {}

  CollectReport Run() && {
    // Read the condemned lists before marking. A list may be acted on only by a mark phase that
    // began after the list's waiting period ended.
    ReadLists();
    try {
      Mark();
    } catch (const Error& error) {
      throw error.Within("nothing was deleted, because not all that is in use could be read");
    }
    // Delete before any step that writes much, since the store may be full.
    options_.on_step("deleting");
    for (const auto& [key, list] : due_) DeleteCondemnedPacks(key, list);
    if (is_only_writer_) CondemnPacks();
    if (!options_.dry_run) report_.deleted_other.bytes += store_.DeleteUnfinished(SettledBefore());
    bool changes_profiles = !live_->stale_profiles().empty();
    TryOptionalStep("not repacked", [this] { Compact(); });
    TryOptionalStep("the profiles were not packed", [&] {
      if (!options_.dry_run) changes_profiles |= PackProfiles(store_, reachable_);
    });
    if (!options_.dry_run &&
        (changes_profiles || report_.repacked_packs.count > 0 || !report_.warnings.empty()))
      ReadLivePacks();
    CondemnPacks();
    DeleteAuxiliaryObjects(FindLeftovers(store_, reachable_, *live_, SettledBefore()));
    TryOptionalStep("the lists of lenders were not tidied", [this] {
      DeleteAuxiliaryObjects(PruneLenders(store_, reachable_, SettledBefore(), options_.dry_run));
    });
    if (!options_.dry_run) {
      options_.on_step("tidying the index");
      TryOptionalStep("the index was not tidied", [this] {
        report_.indexed_packs = UpdateIndex(store_, *live_, dead_, start_);
      });
    }
    const std::set<Digest> deleted = DeleteManifests();
    TryOptionalStep("the records of imports were not tidied", [&] {
      DeleteAuxiliaryObjects(
          PruneConversions(store_, reachable_, deleted, SettledBefore(), options_.dry_run));
      DeleteAuxiliaryObjects(FindDeadImageRecords(store_, reachable_, deleted, SettledBefore()));
    });
    CountDeferredGarbage(reachable_, *live_, survey_, Grace(), start_, report_);
    // A dry run has repacked nothing, but a real run with no grace would have left no dead bytes.
    if (options_.dry_run && is_only_writer_) report_.dead_in_packs = {};
    return std::move(report_);
  }

 private:
  // The objects of each unreachable layer or environment, with its manifest first.
  using UnreachableObjects = std::map<Digest, std::vector<ObjectInfo>>;

  // Objects written after this time are left alone, because a writer may be about to use them.
  int64_t SettledBefore() const { return is_only_writer_ ? INT64_MAX : start_ - kPackWait; }

  // The grace is at least kClockSkew, so that a tombstone written during marking always counts.
  Duration Grace() const { return std::max<Duration>(options_.grace, kClockSkew); }

  Reachable FindKeptContent() const {
    return FindReachable(
        store_,
        UnnamedContentLimits{
            .tombstones_since =
                is_only_writer_ ? INT64_MAX : start_ - std::chrono::ceil<seconds>(Grace()).count(),
            .leases_since = start_ - seconds(kLeaseLifetime).count(),
            .other_leases = options_.leases});
  }

  // Runs a step that needs space, and turns its failure into a warning. On a full store, the
  // collection must go on in order to free some.
  void TryOptionalStep(const std::string& failure, const std::function<void()>& step) {
    try {
      step();
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::kUnavailable) throw;
      report_.warnings.emplace_back(error.Within(failure).what());
    }
  }

  void Mark() {
    options_.on_step("marking");
    reachable_ = FindKeptContent();
    ReadLivePacks();
  }

  void ReadLivePacks() { live_ = std::make_unique<LivePacks>(store_, reachable_); }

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
      auto list = is_only_writer_ ? CondemnedList() : ReadCondemnedList(store_, object.key);
      if (!list) continue;
      const int64_t age = start_ - std::max(list->time, object.written);
      if (is_only_writer_ ||
          age > (list->packs.empty() ? seconds(kManifestHold + kClockSkew).count() : kPackWait)) {
        due_.emplace(object.key, std::move(*list));
      } else {
        for (const PackId& pack : list->packs) waiting_.emplace(pack, start_ - age + kPackWait);
      }
    }
  }

  // Deletes the packs of a due list that are still unused. Two collectors may judge a pack
  // differently, and once the list is gone, writers may reuse the packs that were spared. All
  // collectors must therefore follow the first verdict. A verdict is deleted after its list, so if
  // the list still exists after we have seen a verdict, that verdict is the first.
  void DeleteCondemnedPacks(const std::string& key, const CondemnedList& list) {
    PackVerdict verdict{list.packs};
    std::erase_if(verdict.packs, [this](const PackId& pack) { return live_->Has(pack); });
    const std::string verdict_key = keys::VerdictOf(key);
    if (!options_.dry_run && !list.packs.empty()) {
      if (!store_.Create(verdict_key, EncodeSealed(verdict))) {
        const auto first = store_.GetIfExists(verdict_key, {.revalidate = true});
        if (!first) return;
        // A damaged verdict spares every pack, which is safe. A later run condemns them again.
        verdict = {};
        BestEffort([&] { verdict = DecodeSealed<PackVerdict>(*first); });
      }
      if (!store_.Size(key)) verdict = {};
    }
    DeletePacks(verdict.packs);
    Delete({key});
    Delete({verdict_key});
  }

  // Merges duplicates and repacks the packs that are due, so that dead bytes end up in unused
  // packs, which can be deleted.
  void Compact() {
    if (!options_.dry_run) RefitProfiles(store_, reachable_, *live_);
    options_.on_step("looking for duplicates");
    const Condemned condemned(store_);
    survey_ = PackSurvey::Take(store_, *live_, condemned, SettledBefore());
    const MergedDuplicates folded =
        MergeDuplicateChunks(store_, *live_, survey_, condemned, options_.dry_run);
    report_.folded_layers = {folded.layers, folded.bytes};
    if (folded.layers > 0) ReadLivePacks();

    const std::set<PackId> packs =
        FindPacksToRepack(*live_, survey_, SettledBefore(),
                          is_only_writer_ ? INT64_MAX : start_ - kRepackAge.count());
    if (options_.dry_run) {
      for (const PackId& pack : packs) report_.repacked_packs.Add(live_->usage().LiveBytes(pack));
      emptied_ = packs;
    } else if (!packs.empty()) {
      options_.on_step("repacking");
      report_.repacked_packs = {packs.size(),
                                Repack(store_, *live_, packs, survey_.damage, report_.warnings)};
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
      if (!is_only_writer_) report_.condemned_packs.Add(object.size, due->second);
    }
    if (is_only_writer_) {
      DeletePacks(list.packs);
    } else if (!list.packs.empty() && !options_.dry_run) {
      store_.Put(keys::kCondemned + RandomHex(16), EncodeSealed(list));
    }
  }

  void DeleteAuxiliaryObjects(const std::vector<ObjectInfo>& objects) {
    std::vector<std::string> keys;
    for (const ObjectInfo& object : objects) {
      keys.push_back(object.key);
      report_.deleted_other.Add(object.size);
    }
    Delete(keys);
  }

  void AnnounceLeaving(const UnreachableObjects& unreached) {
    if (options_.dry_run) return;
    std::set<Digest> leaving = reachable_.Unnamed();
    for (const auto& [digest, objects] : is_only_writer_ ? UnreachableObjects() : unreached)
      leaving.insert(digest);
    TryOptionalStep("nodes without a lease were not warned",
                    [&] { MarkAsLeaving(store_, leaving); });
  }

  UnreachableObjects FindDeadManifests() {
    UnreachableObjects dead;
    for (const char* folder : {keys::kManifests, keys::kLayers}) {
      store_.Scan(folder, [&](const ObjectInfo& object) {
        const auto owner = keys::OwnerOf(object.key);
        if (owner && !reachable_.Has(*owner)) dead[*owner].push_back(object);
        return true;
      });
    }
    std::erase_if(dead, [this](const auto& entry) {
      return std::ranges::max(entry.second, {}, &ObjectInfo::written).written >= SettledBefore();
    });
    return dead;
  }

  // A manifest's key is reused whenever someone builds the same content, so a delayed delete could
  // remove a live layer. A list of manifests is therefore acted on only by the collector that wrote
  // it, and only for a limited time.
  std::set<Digest> DeleteManifests() {
    UnreachableObjects dead = FindDeadManifests();
    AnnounceLeaving(dead);
    const std::vector<std::string> tombstones = reachable_.expired_tombstones;
    CondemnedList list{options_.now()};
    Cleanup withdraw;
    if (!dead.empty() && !is_only_writer_ && !options_.dry_run) {
      for (const auto& [digest, objects] : dead) list.manifests.push_back(digest);
      const std::string key = keys::kCondemned + RandomHex(16);
      withdraw = Cleanup([this, key] { store_.Delete(key); });
      store_.Put(key, EncodeSealed(list));
      options_.on_step("waiting for writers that are publishing");
      options_.wait(kManifestWait);
      options_.on_step("marking again");
      const Reachable again = FindKeptContent();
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
    // After a failure, a delete request may still be in flight, so the list must stay until it
    // expires.
    Cleanup keep_list([&] { withdraw.Cancel(); });
    ParallelFor(groups.size(), kObjectsAtOnce, [&](size_t i) {
      for (const ObjectInfo& object : *groups[i]) {
        if (!is_only_writer_ && options_.now() - list.time > kManifestDeadline) {
          Fail("deleting layers took over {} minutes; run this again to go on",
               kManifestDeadline / 60);
        }
        store_.Delete(object.key);
      }
      if (!is_only_writer_) store_.Delete(keys::Leaving(*keys::OwnerOf(groups[i]->front().key)));
    });
    keep_list.Cancel();
    Delete(tombstones);
    return deleted;
  }

  ObjectStore& store_;
  const CollectOptions& options_;
  const bool is_only_writer_;
  const int64_t start_;

  std::map<std::string, CondemnedList> due_;
  std::map<PackId, int64_t> waiting_;  // Packs in lists that are not due yet, with their due times.
  Reachable reachable_;
  std::unique_ptr<LivePacks> live_;
  PackSurvey survey_;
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
