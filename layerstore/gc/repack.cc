#include "layerstore/gc/repack.h"

#include "base/error.h"
#include "base/thread_pool.h"
#include "layerstore/format/keys.h"
#include "layerstore/publish/relocate.h"
#include "layerstore/read/layer_objects.h"

namespace dsec {
namespace {

// One copy pass is limited, because it remembers each chunk that it moves and must finish well
// within kLongestBuild.
constexpr uint64_t kBytesInOneCopy = 64 * kGiB;
// A new builder needs one request for each log entry since the last checkpoint.
constexpr uint64_t kEntriesPerCheckpoint = 256;
// A builder that has been idle for longer than this must read the whole index again.
constexpr std::chrono::seconds kEntryLifetime = std::chrono::days(30);

uint64_t CopyOut(ObjectStore& store, const LivePacks& live, const std::set<PackId>& packs,
                 const PackDamage& damage, std::vector<std::string>& warnings) {
  std::set<uint32_t> layers;
  for (const PackId& pack : packs) layers.merge(live.usage().LayersOf(pack));

  Relocator relocator(store);
  for (const auto step : {&Relocator::Prepare, &Relocator::Move}) {
    std::erase_if(layers, [&](uint32_t number) {
      try {
        const StoredLayer layer(Alone(store), live.layer(number));
        (relocator.*step)(layer, [&](size_t index, const PackId& pack) {
          return packs.contains(pack) &&
                 !(damage.contains(pack) && damage.at(pack).contains(layer.chunks()[index].digest));
        });
        return false;
      } catch (const Error& error) {
        if (!error.IsLoss()) throw;
        warnings.push_back(error.Within("not repacked").what());
        return true;
      }
    });
  }
  return relocator.written_bytes();
}

}  // namespace

std::set<PackId> FindPacksToRepack(const LivePacks& live, const PackSurvey& survey, int64_t settled,
                                   int64_t old) {
  std::set<PackId> packs;
  for (const auto& [pack, object] : live.stored()) {
    if (object.written >= settled || !live.usage().Has(pack)) continue;
    const uint64_t tolerated = object.written < old ? 0 : live.usage().LiveBytes(pack);
    if (survey.DeadBytes(live, pack) > tolerated || survey.damage.contains(pack))
      packs.insert(pack);
  }
  return packs;
}

uint64_t Repack(ObjectStore& store, const LivePacks& live, const std::set<PackId>& packs,
                const PackDamage& damage, std::vector<std::string>& warnings) {
  uint64_t written = 0;
  for (auto next = packs.begin(); next != packs.end();) {
    std::set<PackId> some;
    for (uint64_t bytes = 0; next != packs.end() && bytes < kBytesInOneCopy; ++next) {
      bytes += live.usage().LiveBytes(*next);
      some.insert(*next);
    }
    written += CopyOut(store, live, some, damage, warnings);
  }
  return written;
}

size_t UpdateIndex(ObjectStore& store, const LivePacks& live, const std::set<PackId>& dead,
                   int64_t now) {
  IndexLog log(store);
  const IndexHead head = log.ReadHead();
  std::vector<IndexedPack> packs;
  std::set<PackId> indexed;
  const uint64_t end = log.ReadAll(head,
                                   [&](const IndexSegment& segment) {
                                     for (const IndexedPack& pack : segment.packs) {
                                       indexed.insert(pack.id);
                                       packs.push_back(pack);
                                     }
                                   })
                           .next;

  std::vector<IndexedPack> missing;
  for (const auto& [pack, object] : live.stored()) {
    if (live.usage().Has(pack) && !indexed.contains(pack) && !dead.contains(pack))
      missing.push_back({pack});
  }
  ParallelFor(missing.size(), kObjectsAtOnce, [&](size_t i) {
    BestEffort(
        [&] { missing[i] = IndexedPack::Of(missing[i].id, ReadPackIndex(store, missing[i].id)); });
  });
  std::erase_if(missing, [](const IndexedPack& pack) { return pack.samples.empty(); });

  // A pack that the scan did not see was either written after the scan, or has been deleted.
  const size_t dropped = std::erase_if(packs, [&](const IndexedPack& pack) {
    return dead.contains(pack.id) ||
           (!live.stored().contains(pack.id) && !store.Size(keys::Pack(pack.id)));
  });
  if (dropped > 0 || end - head.until >= kEntriesPerCheckpoint)
    log.Compact(head, end, std::move(packs), now - kEntryLifetime.count());
  // Add the missing packs as log entries, because builders with an existing copy read only new
  // entries.
  constexpr size_t kPacksPerEntry = 4096;
  for (std::span rest(missing); !rest.empty();) {
    const std::span some = rest.first(std::min(kPacksPerEntry, rest.size()));
    log.Announce({some.begin(), some.end()});
    rest = rest.subspan(some.size());
  }
  return missing.size();
}

}  // namespace dsec
