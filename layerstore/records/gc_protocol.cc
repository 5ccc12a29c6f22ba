#include "layerstore/records/gc_protocol.h"

#include "base/error.h"
#include "base/files.h"
#include "layerstore/format/keys.h"

namespace dsec {

void WriteTombstone(ObjectStore& store, const LayerRef& name, std::optional<Digest> successor) {
  const Tombstone tombstone{UnixSeconds(), name, successor};
  store.Put(fmt::format("{}{}-{}", keys::kTombstones, tombstone.time, RandomHex(8)),
            EncodeSealed(tombstone));
}

std::optional<CondemnedList> ReadCondemnedList(ObjectStore& store, const std::string& key) {
  const auto object = store.GetIfExists(key, {.revalidate = true});
  if (!object) return std::nullopt;
  try {
    return DecodeSealed<CondemnedList>(*object);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kDamaged) throw error.Within(key);
    // On 3FS, a file that is deleted while it is read gives zeros.
    if (!store.Size(key)) return std::nullopt;
    Fail(ErrorKind::kDamaged, "{}: {}; delete it once no garbage collection is running", key,
         error.what());
  }
}

Condemned::Condemned(ObjectStore& store) {
  for (const std::string& key : store.List(keys::kCondemned)) {
    const auto list = ReadCondemnedList(store, key);
    if (!list) continue;
    packs_.insert(list->packs.begin(), list->packs.end());
    if (list->time > read_at_ - std::chrono::seconds(kManifestHold).count()) {
      manifests_.insert(list->manifests.begin(), list->manifests.end());
    }
  }
}

void Condemned::CheckWithin(std::chrono::minutes limit) const {
  if (std::chrono::seconds(UnixSeconds() - read_at_) <= limit) return;
  Fail(ErrorKind::kUnavailable,
       "this step took over {} minutes, which garbage collection does not allow for; run it again",
       limit.count());
}

}  // namespace dsec
