#include "layerstore/gc/deferred.h"

#include <algorithm>

#include "layerstore/gc/repack.h"

namespace dsec {
namespace {

// Returns when a pack will have been deleted, if only `needed` bytes of it are in use from `time`
// on.
int64_t DeletionTime(const ObjectInfo& pack, uint64_t needed, uint64_t unneeded, int64_t time) {
  const int64_t age = unneeded > needed ? kPackWait : kRepackAge.count();
  return std::max(time, pack.written + age) + kPackWait;
}

std::vector<CollectReport::Spared> FindSpared(const Reachable& reachable) {
  const std::set<Digest> unnamed = reachable.Unnamed();
  std::map<std::pair<std::string, std::string>, CollectReport::Spared> distinct;
  for (const StoreLease& lease : reachable.leases) {
    const int64_t until = lease.time + std::chrono::seconds(kLeaseLifetime).count();
    for (const auto& [name, user] : lease.uses) {
      if (!name.digest() || !unnamed.contains(*name.digest())) continue;
      distinct.insert({{name.ToString(), lease.node}, {name, lease.node, user, until}});
    }
  }
  std::vector<CollectReport::Spared> spared;
  spared.reserve(distinct.size());
  for (auto& [key, one] : distinct) spared.push_back(std::move(one));
  return spared;
}

}  // namespace

void CountDeferredGarbage(const Reachable& reachable, const LivePacks& live,
                          const PackSurvey& survey, Duration grace, int64_t now,
                          CollectReport& report) {
  const int64_t grace_seconds = std::chrono::ceil<std::chrono::seconds>(grace).count();
  for (const auto& [pack, object] : live.stored()) {
    if (!live.usage().Has(pack)) continue;
    uint64_t needed = 0;
    uint64_t graced = 0;
    int64_t name_lost = 0;
    live.usage().ForEachStretchOf(pack, [&](uint64_t bytes, const std::set<uint32_t>& layers) {
      Reachable::Hold hold;
      for (const uint32_t layer : layers)
        hold.Add(reachable.layers.at(*live.layer(layer).digest()).hold);
      hold.required = hold.required || hold.indexed;
      if (!hold.required && hold.leased) report.spared_bytes += bytes;
      (hold.required || hold.leased ? needed : graced) += bytes;
      if (!hold.required && !hold.leased) name_lost = std::max(name_lost, hold.name_lost);
    });
    const uint64_t dead = survey.DeadBytes(live, pack);
    if (dead > 0) report.dead_in_packs.Add(dead, DeletionTime(object, needed + graced, dead, now));
    if (graced > 0)
      report.graced.Add(graced,
                        DeletionTime(object, needed, graced + dead, name_lost + grace_seconds));
  }
  report.spared = FindSpared(reachable);
}

}  // namespace dsec
