#include "layerstore/gc/merge_duplicates.h"

#include <algorithm>
#include <atomic>

#include "base/thread_pool.h"
#include "layerstore/dedup/scatter_limit.h"
#include "layerstore/publish/mend.h"

namespace dsec {
namespace {

// A pack that would give less of a stretch than this part is not worth a request at each cold
// start.
constexpr uint64_t kWorthwhilePart = 32;
constexpr size_t kLayersFoldedAtOnce = 4;

// Writers store some chunks again on purpose; see ScatterLimit. Returns the packs that a stretch
// should stay away from for that reason.
std::set<PackId> PacksToAvoid(std::span<const ChunkClaim> stretch, const PackSurvey& census) {
  std::set<PackId> now;
  std::map<PackId, uint64_t> folded;
  uint64_t total = 0;
  for (const ChunkClaim& chunk : stretch) {
    const auto best = census.best_copies.find(chunk.digest);
    now.insert(chunk.place.pack);
    folded[(best != census.best_copies.end() ? best->second : chunk.place).pack] +=
        chunk.place.stored_size;
    total += chunk.place.stored_size;
  }
  std::vector<std::pair<uint64_t, PackId>> slight;
  for (const auto& [pack, bytes] : folded) {
    if (!now.contains(pack) && bytes < total / kWorthwhilePart) slight.emplace_back(bytes, pack);
  }
  std::ranges::sort(slight);
  std::set<PackId> avoided;
  for (const auto& [bytes, pack] : slight) {
    if (folded.size() - avoided.size() > std::max(now.size(), ScatterLimit::kPacksOfStretch))
      avoided.insert(pack);
  }
  return avoided;
}

// The chunks that should move, and where to.
std::pair<std::vector<ChunkClaim*>, std::vector<ChunkClaim>> PlanMoves(std::span<ChunkClaim> rest,
                                                                       const PackSurvey& census) {
  std::vector<ChunkClaim*> movers;
  std::vector<ChunkClaim> goals;
  while (!rest.empty()) {
    size_t count = 0;
    for (uint64_t bytes = 0; count < rest.size() && bytes < ScatterLimit::kStretch; ++count)
      bytes += rest[count].size;
    const std::set<PackId> avoided = PacksToAvoid(rest.first(count), census);
    for (ChunkClaim& chunk : rest.first(count)) {
      const auto best = census.best_copies.find(chunk.digest);
      if (best == census.best_copies.end() || !census.redundant.contains(chunk.place.pack) ||
          best->second == chunk.place) {
        continue;
      }
      if (avoided.contains(best->second.pack) && !census.damage.contains(chunk.place.pack))
        continue;
      movers.push_back(&chunk);
      goals.push_back({chunk.digest, chunk.size, best->second});
    }
    rest = rest.subspan(count);
  }
  return {movers, goals};
}

}  // namespace

Folded FoldDuplicates(ObjectStore& store, const LivePacks& live, const PackSurvey& census,
                      const Condemned& condemned, bool dry_run) {
  if (census.best_copies.empty()) return {};
  std::set<uint32_t> users;
  for (const PackId& pack : census.redundant) users.merge(live.usage().LayersOf(pack));
  const std::vector<uint32_t> numbers(users.begin(), users.end());

  ChunkChecker checker(store);
  std::atomic<uint64_t> layers = 0;
  std::atomic<uint64_t> bytes = 0;
  const auto is_redundant = [&](const PackId& pack) { return census.redundant.contains(pack); };
  const auto fold = [&](std::vector<ChunkClaim>& chunks) {
    auto [movers, goals] = PlanMoves(chunks, census);
    if (!dry_run) {
      for (const size_t i : checker.FindFalse(goals, Scrutiny::kUnguarded)) movers[i] = nullptr;
    }
    uint64_t moved = 0;
    for (size_t i = 0; i < movers.size(); ++i) {
      if (movers[i] == nullptr) continue;
      moved += movers[i]->place.stored_size;
      if (!dry_run) movers[i]->place = goals[i].place;
    }
    layers += moved > 0 ? 1 : 0;
    bytes += moved;
    condemned.CheckWithin(kLongestBuild);
  };
  ParallelFor(numbers.size(), kLayersFoldedAtOnce, [&](size_t i) {
    Repoint(store, *live.layer(numbers[i]).digest(), is_redundant, fold);
  });
  return {layers, bytes};
}

}  // namespace dsec
