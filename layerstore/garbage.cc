#include "layerstore/garbage.h"

#include <algorithm>

#include "base/error.h"
#include "base/files.h"
#include "layerstore/keys.h"

namespace dsec {

void WriteTombstone(ObjectStore& store, const LayerRef& name, std::optional<Digest> successor) {
  const Tombstone tombstone{UnixSeconds(), name, successor};
  store.Put(fmt::format("{}{}-{}", keys::kTombstones, tombstone.time, RandomHex(8)),
            EncodeSealed(tombstone));
}

Condemned::Condemned(ObjectStore& store) {
  for (const std::string& key : store.List(keys::kCondemned, SIZE_MAX)) {
    const auto object = store.GetIfExists(key);
    if (!object) continue;  // Its collector has just finished.
    try {
      const auto list = DecodeSealed<CondemnedList>(*object);
      packs_.insert(list.packs.begin(), list.packs.end());
      manifests_.insert(list.manifests.begin(), list.manifests.end());
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kDamaged) throw error.Within(key);
      Fail(ErrorKind::kDamaged, "{}: {}; delete it once no garbage collection is running", key,
           error.what());
    }
  }
}

void Condemned::CheckSafe(const Digest& manifest, const std::vector<PackId>& packs) const {
  if (manifests_.contains(manifest) ||
      std::ranges::any_of(packs, [this](const PackId& pack) { return Has(pack); })) {
    Fail(ErrorKind::kUnavailable,
         "garbage collection is removing data that {} needs; run this again when it has finished",
         manifest.ToString());
  }
}

void Condemned::CheckFresh() const {
  if (Clock::now() - read_at_ > kLongestCommit) {
    Fail(ErrorKind::kUnavailable, "publishing took over {} minutes; run this again",
         kLongestCommit.count());
  }
}

}  // namespace dsec
