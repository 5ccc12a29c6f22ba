#include "layerstore/records/damage.h"

#include <mutex>

#include "base/error.h"
#include "base/thread_pool.h"
#include "layerstore/format/keys.h"

namespace dsec {
namespace {

struct DamageRecord {
  static constexpr ObjectType kType{"dm", "record of damage"};
  std::vector<Digest> lost;
  static void Fields(auto& self, auto& visit) { visit(self.lost); }
};

// The existence of the key marks the pack as damaged, so an unreadable record counts as an empty
// one.
std::set<Digest> ReadLost(ObjectStore& store, const PackId& pack) {
  DamageRecord record;
  BestEffort([&] {
    record = DecodeSealed<DamageRecord>(store.Get(keys::Damage(pack), {.revalidate = true}));
  });
  return {record.lost.begin(), record.lost.end()};
}

void ChangeRecords(ObjectStore& store, const PackDamage& changes, bool are_lost) noexcept {
  // This lock covers only our own process, so another may overwrite a change. The chunks are then
  // found or repaired again later.
  static std::mutex mutex;
  BestEffort([&] {
    if (changes.empty() || !store.IsWritable() || !store.Size(keys::kMarker)) return;
    const std::scoped_lock lock(mutex);
    for (const auto& [pack, chunks] : changes) {
      const std::set<Digest> before = ReadLost(store, pack);
      std::set<Digest> lost = before;
      for (const Digest& chunk : chunks) {
        are_lost ? void(lost.insert(chunk)) : void(lost.erase(chunk));
      }
      if (lost == before) continue;
      store.Put(keys::Damage(pack), EncodeSealed(DamageRecord{{lost.begin(), lost.end()}}));
    }
  });
}

}  // namespace

PackDamage ReadDamage(ObjectStore& store) {
  PackDamage damage;
  std::vector<PackId> packs;
  for (const std::string& key : store.List(keys::kDamage)) {
    const auto pack = PackId::FromHex(key.substr(std::strlen(keys::kDamage)));
    if (pack) damage[packs.emplace_back(*pack)];
  }
  ParallelFor(packs.size(), kObjectsAtOnce,
              [&](size_t i) { damage.at(packs[i]) = ReadLost(store, packs[i]); });
  return damage;
}

void RecordDamage(ObjectStore& store, const PackDamage& found) noexcept {
  ChangeRecords(store, found, /*are_lost=*/true);
}

void RecordMended(ObjectStore& store, const PackDamage& mended) noexcept {
  ChangeRecords(store, mended, /*are_lost=*/false);
}

}  // namespace dsec
