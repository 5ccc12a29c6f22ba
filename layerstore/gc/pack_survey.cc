#include "layerstore/gc/pack_survey.h"

#include <algorithm>
#include <mutex>
#include <unordered_set>
#include <utility>

#include "base/error.h"
#include "base/thread_pool.h"
#include "layerstore/core/little_endian.h"
#include "layerstore/publish/index_log.h"
#include "layerstore/read/layer_objects.h"

namespace dsec {
namespace {

class PackSurveyor {
 public:
  PackSurveyor(ObjectStore& store, const LivePacks& live, const Condemned& condemned, int64_t time)
      : store_(store), live_(live), condemned_(condemned), time_(time) {}

  PackSurvey Run() && {
    survey_.damage = ReadDamage(store_);
    for (const auto& [pack, lost] : survey_.damage) {
      if (!live_.usage().Has(pack)) continue;
      survey_.redundant.insert(pack);
      lost_.insert(lost.begin(), lost.end());
    }
    std::vector<PackId> packs;
    for (const auto& [pack, object] : live_.stored()) {
      if (live_.usage().Has(pack))
        packs_[packs.emplace_back(pack)].runs = live_.usage().LiveRuns(pack);
    }
    IndexLog log(store_);
    log.ReadAll(log.ReadHead(), [this](const IndexSegment& segment) {
      for (const IndexedPack& pack : segment.packs) AddIndexEntry(pack);
    });
    ParallelFor(packs.size(), kObjectsAtOnce, [&](size_t i) { Examine(packs[i]); });
    return std::move(survey_);
  }

 private:
  struct PackInfo {
    std::map<uint32_t, uint32_t> runs;
    std::optional<IndexedPack> indexed;  // Without its samples.
  };
  struct Contents {
    uint64_t chunk_bytes = 0;
    std::unordered_map<Digest, ChunkPlace> live;
  };

  bool MayShare(const PackId& pack) const {
    return !survey_.damage.contains(pack) && !condemned_.Has(pack);
  }
  bool IsSettled(const PackId& pack) const { return live_.stored().at(pack).written < time_; }
  // Every collector prefers the same copy, so two never undo each other's work.
  bool IsBetter(const PackId& one, const PackId& other) const {
    const auto rank = [this](const PackId& pack) {
      return std::tuple(!MayShare(pack), live_.stored().at(pack).written, pack);
    };
    return rank(one) < rank(other);
  }

  void AddIndexEntry(const IndexedPack& pack) {
    if (pack.index_size == 0 || !packs_.contains(pack.id)) return;
    packs_.at(pack.id).indexed = {pack.id, pack.index_offset, pack.index_size};
    if (!IsSettled(pack.id)) return;
    const PackId* id = &packs_.find(pack.id)->first;
    for (size_t at = 0; at + kSampleSize <= pack.samples.size(); at += kSampleSize) {
      const PackId*& best = samples_[Load<uint64_t>(&pack.samples[at])];
      if (best == nullptr || IsBetter(pack.id, *best)) best = id;
    }
  }

  // If a pack's index is damaged, the whole pack counts as chunk bytes. It then has dead bytes, and
  // is eventually repacked.
  Contents ContentsOf(const PackId& pack) const {
    const PackInfo& known = packs_.at(pack);
    PackIndex index;
    try {
      index = known.indexed ? known.indexed->ReadIndex(store_) : ReadPackIndex(store_, pack);
    } catch (const Error& error) {
      if (!error.IsLoss()) throw;
      return {live_.stored().at(pack).size};
    }
    Contents contents{index.offset() - kHeaderSize};
    uint32_t offset = kHeaderSize;
    for (const PackEntry& entry : index.entries) {
      const auto after = known.runs.upper_bound(offset);
      if (after != known.runs.begin() && std::prev(after)->second > offset) {
        contents.live.emplace(entry.digest, ChunkPlace{pack, offset, entry.stored_size});
      }
      offset += entry.stored_size;
    }
    return contents;
  }

  void Examine(const PackId& pack) {
    const Contents contents = ContentsOf(pack);
    std::set<PackId> overlapping;
    std::unique_lock lock(mutex_);
    survey_.chunk_bytes[pack] = contents.chunk_bytes;
    for (const auto& [digest, place] : contents.live) {
      if (lost_.contains(digest)) ConsiderCopy(digest, place);
    }
    lock.unlock();
    if (!IsSettled(pack)) return;
    for (const auto& [digest, place] : contents.live) {
      const auto sampled = samples_.find(Load<uint64_t>(&digest.bytes().front()));
      if (sampled != samples_.end() && *sampled->second != pack)
        overlapping.insert(*sampled->second);
    }
    for (const PackId& other : overlapping) {
      const Contents others = ContentsOf(other);
      const std::scoped_lock relock(mutex_);
      for (const auto& [digest, place] : others.live) {
        const auto own = contents.live.find(digest);
        if (own == contents.live.end()) continue;
        ConsiderCopy(digest, place);
        ConsiderCopy(digest, own->second);
      }
    }
  }

  // The caller must hold `mutex_`.
  void ConsiderCopy(const Digest& chunk, const ChunkPlace& place) {
    if (!MayShare(place.pack)) return void(survey_.redundant.insert(place.pack));
    ChunkPlace& best = survey_.best_copies.try_emplace(chunk, place).first->second;
    if (best.pack == place.pack) return;
    survey_.redundant.insert(IsBetter(place.pack, best.pack) ? std::exchange(best, place).pack
                                                             : place.pack);
  }

  ObjectStore& store_;
  const LivePacks& live_;
  const Condemned& condemned_;
  const int64_t time_;
  std::map<PackId, PackInfo> packs_;
  std::unordered_map<uint64_t, const PackId*> samples_;  // The best pack that has each sample.
  std::unordered_set<Digest> lost_;

  std::mutex mutex_;  // Guards `survey_`, except for its `damage`.
  PackSurvey survey_;
};

}  // namespace

PackSurvey PackSurvey::Take(ObjectStore& store, const LivePacks& live, const Condemned& condemned,
                            int64_t time) {
  return PackSurveyor(store, live, condemned, time).Run();
}

uint64_t PackSurvey::DeadBytes(const LivePacks& live, const PackId& pack) const {
  const auto all = chunk_bytes.find(pack);
  if (all == chunk_bytes.end() || !live.usage().Has(pack)) return 0;
  return all->second - std::min(all->second, live.usage().LiveBytes(pack));
}

}  // namespace dsec
