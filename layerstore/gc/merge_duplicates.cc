#include "layerstore/gc/merge_duplicates.h"

#include <algorithm>
#include <atomic>

#include "base/thread_pool.h"
#include "layerstore/dedup/scatter_limit.h"
#include "layerstore/publish/mend.h"

namespace dsec {
namespace {

// A pack that would supply less than 1/32 of a stretch is not worth an extra request at each cold
// start.
constexpr uint64_t kWorthwhilePart = 32;
constexpr size_t kLayersMergedAtOnce = 4;

// Writers store some chunks twice on purpose; see ScatterLimit. Returns the packs that this stretch
// should not start using, so that their work is not undone.
std::set<PackId> PacksToAvoid(std::span<const ChunkClaim> stretch, const PackSurvey& survey) {
  std::set<PackId> now;
  std::map<PackId, uint64_t> bytes_after_merge;
  uint64_t total = 0;
  for (const ChunkClaim& chunk : stretch) {
    const auto best = survey.best_copies.find(chunk.digest);
    now.insert(chunk.place.pack);
    bytes_after_merge[(best != survey.best_copies.end() ? best->second : chunk.place).pack] +=
        chunk.place.stored_size;
    total += chunk.place.stored_size;
  }
  std::vector<std::pair<uint64_t, PackId>> minor_packs;
  for (const auto& [pack, bytes] : bytes_after_merge) {
    if (!now.contains(pack) && bytes < total / kWorthwhilePart)
      minor_packs.emplace_back(bytes, pack);
  }
  std::ranges::sort(minor_packs);
  std::set<PackId> avoided;
  for (const auto& [bytes, pack] : minor_packs) {
    if (bytes_after_merge.size() - avoided.size() >
        std::max(now.size(), ScatterLimit::kPacksOfStretch))
      avoided.insert(pack);
  }
  return avoided;
}

// Returns the chunks that should move, and the new place of each.
std::pair<std::vector<ChunkClaim*>, std::vector<ChunkClaim>> PlanMoves(std::span<ChunkClaim> rest,
                                                                       const PackSurvey& survey) {
  std::vector<ChunkClaim*> moving;
  std::vector<ChunkClaim> targets;
  while (!rest.empty()) {
    size_t count = 0;
    for (uint64_t bytes = 0; count < rest.size() && bytes < ScatterLimit::kStretch; ++count)
      bytes += rest[count].size;
    const std::set<PackId> avoided = PacksToAvoid(rest.first(count), survey);
    for (ChunkClaim& chunk : rest.first(count)) {
      const auto best = survey.best_copies.find(chunk.digest);
      if (best == survey.best_copies.end() || !survey.redundant.contains(chunk.place.pack) ||
          best->second == chunk.place) {
        continue;
      }
      if (avoided.contains(best->second.pack) && !survey.damage.contains(chunk.place.pack))
        continue;
      moving.push_back(&chunk);
      targets.push_back({chunk.digest, chunk.size, best->second});
    }
    rest = rest.subspan(count);
  }
  return {moving, targets};
}

}  // namespace

MergedDuplicates MergeDuplicateChunks(ObjectStore& store, const LivePacks& live,
                                      const PackSurvey& survey, const Condemned& condemned,
                                      bool dry_run) {
  if (survey.best_copies.empty()) return {};
  std::set<uint32_t> users;
  for (const PackId& pack : survey.redundant) users.merge(live.usage().LayersOf(pack));
  const std::vector<uint32_t> numbers(users.begin(), users.end());

  ChunkChecker checker(store);
  std::atomic<uint64_t> layers = 0;
  std::atomic<uint64_t> bytes = 0;
  const auto is_redundant = [&](const PackId& pack) { return survey.redundant.contains(pack); };
  const auto merge_layer = [&](std::vector<ChunkClaim>& chunks) {
    auto [moving, targets] = PlanMoves(chunks, survey);
    if (!dry_run) {
      for (const size_t i : checker.FindFalse(targets, Scrutiny::kUnguarded)) moving[i] = nullptr;
    }
    uint64_t moved = 0;
    for (size_t i = 0; i < moving.size(); ++i) {
      if (moving[i] == nullptr) continue;
      moved += moving[i]->place.stored_size;
      if (!dry_run) moving[i]->place = targets[i].place;
    }
    layers += moved > 0 ? 1 : 0;
    bytes += moved;
    condemned.CheckWithin(kLongestBuild);
  };
  ParallelFor(numbers.size(), kLayersMergedAtOnce, [&](size_t i) {
    RepointChunks(store, *live.layer(numbers[i]).digest(), is_redundant, merge_layer);
  });
  return {layers, bytes};
}

}  // namespace dsec
