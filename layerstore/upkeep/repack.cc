#include "layerstore/upkeep/repack.h"

#include "base/error.h"
#include "base/thread_pool.h"
#include "layerstore/keys.h"
#include "layerstore/layer_objects.h"
#include "layerstore/relocate.h"

namespace dsec {
namespace {

// The copy remembers each chunk that it moves, and must end well within kLongestBuild. The next run
// goes on.
constexpr uint64_t kMaxRepackedBytes = 64 * kGiB;
// A new builder reads each entry since the checkpoint with a request of its own.
constexpr uint64_t kEntriesPerCheckpoint = 256;
// A builder that has been idle for longer reads the whole index again.
constexpr std::chrono::seconds kEntryLifetime = std::chrono::days(30);

// A pack of tiny chunks is mostly its index, and would be no smaller if it were written again.
bool IsSparse(ObjectStore& store, const PackId& pack, uint64_t size, uint64_t live_bytes) {
  if (2 * live_bytes >= size) return false;
  try {
    return 2 * live_bytes < ReadPackIndex(store, pack).offset() - kHeaderSize;
  } catch (const Error& error) {
    if (!error.IsLoss()) throw;
    return false;
  }
}

}  // namespace

std::set<PackId> FindSparsePacks(ObjectStore& store, const LivePacks& live, int64_t time) {
  std::set<PackId> sparse;
  uint64_t total = 0;
  for (const auto& [pack, object] : live.stored()) {
    if (total > kMaxRepackedBytes) break;
    if (object.written >= time || !live.usage().Has(pack)) continue;
    const uint64_t bytes = live.usage().LiveBytes(pack);
    if (!IsSparse(store, pack, object.size, bytes)) continue;
    sparse.insert(pack);
    total += bytes;
  }
  return sparse;
}

uint64_t Repack(ObjectStore& store, const LivePacks& live, const std::set<PackId>& packs,
                std::vector<std::string>& warnings) {
  std::set<uint32_t> layers;
  for (const PackId& pack : packs) layers.merge(live.usage().LayersOf(pack));
  Relocator relocator(store);
  const auto in_sparse_pack = [&](size_t, const PackId& pack) { return packs.contains(pack); };
  for (const auto step : {&Relocator::Prepare, &Relocator::Move}) {
    std::erase_if(layers, [&](uint32_t number) {
      try {
        (relocator.*step)(StoredLayer(Alone(store), live.layer(number)), in_sparse_pack);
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

size_t TidyIndex(ObjectStore& store, const LivePacks& live, const std::set<PackId>& dead,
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

  // A pack that the scan did not see is either newer than that, or gone.
  const size_t dropped = std::erase_if(packs, [&](const IndexedPack& pack) {
    return dead.contains(pack.id) ||
           (!live.stored().contains(pack.id) && !store.Size(keys::Pack(pack.id)));
  });
  if (dropped > 0 || end - head.until >= kEntriesPerCheckpoint)
    log.Compact(head, end, std::move(packs), now - kEntryLifetime.count());
  // In entries, which builders that go on by difference will read.
  constexpr size_t kPacksPerEntry = 4096;
  for (std::span rest(missing); !rest.empty();) {
    const std::span some = rest.first(std::min(kPacksPerEntry, rest.size()));
    log.Announce({some.begin(), some.end()});
    rest = rest.subspan(some.size());
  }
  return missing.size();
}

}  // namespace dsec
