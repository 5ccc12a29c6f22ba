#include "layerstore/sync/selection.h"

#include <algorithm>
#include <mutex>

#include "base/error.h"
#include "base/text.h"
#include "base/thread_pool.h"
#include "layerstore/format/keys.h"
#include "layerstore/gc/name_patterns.h"
#include "layerstore/gc/pack_usage.h"
#include "layerstore/read/chain_index.h"
#include "layerstore/read/layer_objects.h"
#include "layerstore/read/profile_store.h"
#include "layerstore/read/resolve.h"
#include "layerstore/sync/budget.h"

namespace dsec {
namespace {

// Estimates of the space that a copy needs beyond what can be measured in FROM. Each chunk has
// entries in a pack's index, the locations and the store's index. Each layer and ref has a few
// small objects.
constexpr uint64_t kBytesPerChunk = 56;
constexpr uint64_t kBytesPerLenderList = 128;
constexpr uint64_t kBytesPerObject = kKiB;

// An environment that was requested. It is chosen as a whole or not at all.
struct Candidate {
  std::vector<LayerRef> names;
  uint64_t uses = 0;
  std::vector<Ref> refs;  // Empty if a name failed.
};

std::vector<Candidate> Expand(ObjectStore& from, const std::vector<SyncRequest>& requests,
                              std::vector<SyncFailure>& failures) {
  NameMatcher matcher(from);
  std::map<std::string, Candidate> distinct;
  const auto add = [&](const std::vector<LayerRef>& names, uint64_t uses) {
    Candidate& candidate = distinct[EncodeFields(names)];
    candidate.names = names;
    candidate.uses += uses;
  };
  if (requests.empty()) {
    for (const LayerRef& name : matcher.Match("*")) add({name}, 1);
  }
  for (const auto& [environment, uses] : requests) {
    try {
      const std::vector<LayerRef> names = matcher.Expand(environment);
      if (!IsPattern(environment)) {
        add(names, uses);
        continue;
      }
      for (const LayerRef& name : names) add({name}, uses);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kNotFound) throw;
      failures.push_back({environment, error.what()});
    }
  }
  std::vector<Candidate> candidates;
  candidates.reserve(distinct.size());
  for (auto& [key, candidate] : distinct) candidates.push_back(std::move(candidate));
  return candidates;
}

void LookUpAll(ObjectStore& from, std::vector<Candidate>& candidates,
               std::vector<SyncFailure>& failures) {
  std::map<std::string, std::optional<Ref>> refs;
  std::vector<LayerRef> names;
  for (const Candidate& candidate : candidates) {
    for (const LayerRef& name : candidate.names) {
      if (refs.try_emplace(name.ToString()).second) names.push_back(name);
    }
  }
  std::mutex mutex;
  ParallelFor(names.size(), kObjectsAtOnce, [&](size_t i) {
    try {
      Ref ref = LookUp(Alone(from), names[i]);
      if (ref.published == 0) ref = Ref::Now(ref.name, ref.environment);
      refs.at(names[i].ToString()) = std::move(ref);
    } catch (const Error& error) {
      if (!error.IsLoss()) throw;
      const std::scoped_lock lock(mutex);
      failures.push_back({names[i].Label(), error.what()});
    }
  });
  for (Candidate& candidate : candidates) {
    for (const LayerRef& name : candidate.names) {
      if (const auto& ref = refs.at(name.ToString())) candidate.refs.push_back(*ref);
    }
    if (candidate.refs.size() < candidate.names.size()) candidate.refs.clear();
  }
}

// Estimates sizes from FROM's packs, since chunks that layers share there will be shared in the
// copy too.
class SizeEstimator {
 public:
  explicit SizeEstimator(ObjectStore& from) : from_(from) {}

  void Add(const Candidate& candidate) {
    std::set<uint32_t> layers;
    for (const Ref& ref : candidate.refs) {
      for (const LayerRef& layer : LayersWithBases(from_, ref)) layers.insert(NumberOf(layer));
      for (const IndexedImage& image : images_.Find(ref.Layers())) {
        for (const ChainEntry& entry : image.entries) {
          for (const LayerRef& layer : entry.layers) layers.insert(NumberOf(layer));
        }
      }
      // The ref's own objects are modelled as one more layer, for which there is nothing to
      // measure.
      const auto [own, is_new] = own_numbers_.try_emplace(ref.name.ToString(), layers_.size());
      if (is_new) {
        layers_.emplace_back();
        problem_.shares.push_back({kBytesPerObject + 2 * EncodeSealed(ref).size(), {own->second}});
      }
      layers.insert(own->second);
    }
    problem_.candidates.push_back(
        {candidate.refs.empty() ? 0 : candidate.uses, {layers.begin(), layers.end()}});
  }

  BudgetProblem Finish() && {
    problem_.layer_count = layers_.size();
    ParallelFor(layers_.size(), kObjectsAtOnce, [this](size_t i) {
      try {
        if (layers_[i].digest()) Measure(static_cast<uint32_t>(i));
      } catch (const Error& error) {
        // A missing or damaged layer is reported later, when it is copied.
        if (!error.IsLoss()) throw error.Within(layers_[i].Label());
      }
    });
    std::map<std::vector<uint32_t>, uint64_t> shared;
    packs_.ForEachStretch([&](uint64_t bytes, const std::set<uint32_t>& layers) {
      shared[{layers.begin(), layers.end()}] += bytes;
    });
    while (!shared.empty()) {
      auto share = shared.extract(shared.begin());
      problem_.shares.push_back({share.mapped(), std::move(share.key())});
    }
    for (auto& [pack, share] : profile_packs_) problem_.shares.push_back(std::move(share));
    return std::move(problem_);
  }

 private:
  uint32_t NumberOf(const LayerRef& layer) {
    const auto [entry, is_new] = numbers_.try_emplace(*layer.digest(), layers_.size());
    if (is_new) layers_.push_back(layer);
    return entry->second;
  }

  void Measure(uint32_t number) {
    const LayerRef& layer = layers_[number];
    const Locations locations = ReadLocations(from_, *layer.digest());
    packs_.Add(number, locations);
    uint64_t bytes = kBytesPerObject + kBytesPerChunk * locations.chunks.size();
    for (const auto key : {keys::Manifest, keys::Metadata, keys::ChunkList, keys::Locations}) {
      bytes += from_.Size(key(*layer.digest())).value_or(0);
    }
    std::map<std::string, uint64_t> packs;
    for (const std::string& key : ProfileKeys(layer)) {
      // A trace of another layer is rewritten for this one, and may grow.
      bytes += 2 * from_.Size(key).value_or(0);
      for (const Trace& trace : ReadProfileAt(from_, key).traces) {
        bytes += LenderKeys(trace).size() * kBytesPerLenderList;
        const std::string pack = keys::ProfilePack(trace.pack);
        if (trace.has_pack() && trace.layer == *layer.digest())
          packs[pack] = from_.Size(pack).value_or(0);
      }
    }
    const std::scoped_lock lock(mutex_);
    problem_.shares.push_back({bytes, {number}});
    for (const auto& [pack, size] : packs) {
      profile_packs_[pack].bytes = size;
      profile_packs_[pack].layers.push_back(number);
    }
  }

  ObjectStore& from_;
  ImageFinder images_{from_};
  std::vector<LayerRef> layers_;
  std::map<Digest, uint32_t> numbers_;
  std::map<std::string, uint32_t> own_numbers_;
  PackUsage packs_;

  std::mutex mutex_;
  BudgetProblem problem_;
  std::map<std::string, BudgetProblem::Share> profile_packs_;
};

}  // namespace

SyncSelection SelectForSync(ObjectStore& from, const std::vector<SyncRequest>& requests,
                            std::optional<uint64_t> budget) {
  RequireStore(from);
  SyncSelection selection;
  std::vector<Candidate> candidates = Expand(from, requests, selection.failures);
  LookUpAll(from, candidates, selection.failures);
  BudgetChoice choice{.chosen = std::vector<bool>(candidates.size(), true), .is_best = true};
  if (budget) {
    SizeEstimator estimator(from);
    for (const Candidate& candidate : candidates) estimator.Add(candidate);
    choice = ChooseWithinBudget(std::move(estimator).Finish(), *budget);
  }
  selection.bytes = choice.bytes;
  selection.is_best = choice.is_best;
  std::map<std::string, Ref> distinct;
  for (size_t i = 0; i < candidates.size(); ++i) {
    ++selection.asked;
    selection.asked_uses += candidates[i].uses;
    if (!choice.chosen[i] || candidates[i].refs.empty()) continue;
    ++selection.chosen;
    selection.chosen_uses += candidates[i].uses;
    for (const Ref& ref : candidates[i].refs) distinct.emplace(ref.name.ToString(), ref);
  }
  for (auto& [name, ref] : distinct) selection.refs.push_back(std::move(ref));
  // Oldest first, so that each version finds its predecessor's chunks.
  std::ranges::stable_sort(
      selection.refs, {}, [](const Ref& ref) { return std::pair(ref.published, ref.nanoseconds); });
  return selection;
}

}  // namespace dsec
