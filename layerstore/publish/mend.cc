#include "layerstore/publish/mend.h"

#include <algorithm>
#include <atomic>
#include <unordered_map>

#include "base/error.h"
#include "base/notice.h"
#include "base/thread_pool.h"
#include "layerstore/format/keys.h"
#include "layerstore/read/layer_objects.h"
#include "layerstore/records/gc_protocol.h"

namespace dsec {
namespace {

using ClaimsByDigest = std::unordered_map<Digest, ChunkClaim>;

// Returns the donors' chunks that are in packs which are neither damaged nor condemned.
ClaimsByDigest OffersOf(ObjectStore& store, const std::vector<Digest>& donors,
                        const PackDamage& damage) {
  const Condemned condemned(store);
  ClaimsByDigest offers;
  for (const Digest& donor : donors) {
    for (const ChunkClaim& claim : ReadClaims(store, donor, ReadLocations(store, donor))) {
      if (damage.contains(claim.place.pack) || condemned.Has(claim.place.pack)) continue;
      offers.emplace(claim.digest, claim);
    }
  }
  return offers;
}

// Returns how many layers it changed.
size_t RepairAllLayers(ChunkChecker& checker, const PackDamage& damage,
                       const ClaimsByDigest& offers) {
  const auto is_damaged = [&](const PackId& pack) { return damage.contains(pack); };
  const auto take_offers = [&](std::vector<ChunkClaim>& chunks) {
    std::vector<ChunkClaim*> takers;
    std::vector<ChunkClaim> taken;
    for (ChunkClaim& chunk : chunks) {
      if (!is_damaged(chunk.place.pack) || !offers.contains(chunk.digest)) continue;
      takers.push_back(&chunk);
      taken.push_back(offers.at(chunk.digest));
    }
    for (const size_t i : checker.FindFalse(taken, Scrutiny::kUnguarded)) taken[i] = *takers[i];
    for (size_t i = 0; i < takers.size(); ++i) takers[i]->place = taken[i].place;
  };
  const std::vector<std::string> objects = checker.store().List(keys::kLayers);
  std::atomic<size_t> mended = 0;
  ParallelFor(objects.size(), kObjectsAtOnce, [&](size_t i) {
    const std::optional<Digest> layer = keys::OwnerOf(objects[i]);
    if (!layer || objects[i] != keys::Locations(*layer)) return;
    if (RepointChunks(checker.store(), *layer, is_damaged, take_offers)) ++mended;
  });
  return mended;
}

}  // namespace

bool RepointChunks(ObjectStore& store, const Digest& layer,
                   const std::function<bool(const PackId&)>& matters,
                   const std::function<void(std::vector<ChunkClaim>& chunks)>& change) {
  Locations before;
  std::vector<ChunkClaim> chunks;
  try {
    before = ReadLocations(store, layer);
    if (std::ranges::none_of(before.packs, matters)) return false;
    chunks = ReadClaims(store, layer, before);
  } catch (const Error& error) {
    if (!error.IsLoss()) throw;
    return false;
  }
  change(chunks);
  std::vector<ChunkPlace> places;
  places.reserve(chunks.size());
  bool changed = false;
  for (const ChunkClaim& chunk : chunks) {
    changed = changed || chunk.place != before.PlaceOf(places.size());
    places.push_back(chunk.place);
  }
  if (changed) store.Put(keys::Locations(layer), Locations::Of(layer, places).Encode());
  return changed;
}

void RepairOtherLayers(ChunkChecker& checker, const std::vector<Digest>& donors) {
  const PackDamage damage = checker.damage();
  if (std::ranges::all_of(damage, [](const auto& pack) { return pack.second.empty(); })) return;
  try {
    const ClaimsByDigest offers = OffersOf(checker.store(), donors, damage);
    PackDamage mendable;
    for (const auto& [pack, lost] : damage) {
      for (const Digest& chunk : lost) {
        if (offers.contains(chunk)) mendable[pack].insert(chunk);
      }
    }
    if (mendable.empty()) return;
    const size_t mended = RepairAllLayers(checker, damage, offers);
    checker.NoteMended(mendable);
    if (mended == 0) return;
    Warn(fmt::format("store {} has a damaged pack; layers that now use our copies instead: {}",
                     checker.store().Name(), mended));
  } catch (const Error& error) {
    Warn(error.Within("other layers were not mended in store " + checker.store().Name()).what());
  }
}

}  // namespace dsec
