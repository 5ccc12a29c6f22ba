#include "layerstore/gc/leftovers.h"

#include "base/error.h"
#include "base/text.h"
#include "base/thread_pool.h"
#include "layerstore/format/conversion_record.h"
#include "layerstore/format/keys.h"
#include "layerstore/publish/index_log.h"
#include "layerstore/read/chain_index.h"
#include "layerstore/read/commits.h"

namespace dsec {
namespace {

// Whether DSec could have written `key`. Ours end in a digest, an id, "_profile" or "_newest".
bool HasOurForm(const std::string& key) {
  const std::string last = key.substr(key.rfind('/') + 1);
  return last == "_profile" || last == "_newest" || (last.size() >= 32 && FromHex(last));
}

std::vector<ObjectInfo> ListOwnObjectsBefore(ObjectStore& store, const char* folder, int64_t time) {
  std::vector<ObjectInfo> objects = store.Inventory(folder);
  std::erase_if(objects, [&](const ObjectInfo& object) {
    return object.written >= time || !HasOurForm(object.key);
  });
  return objects;
}

// Returns the layers, or the environment, that a record is about. A record that is damaged or gone
// has none.
std::vector<Digest> LayersOfImageRecord(ObjectStore& store, const std::string& key) {
  return UnlessDamaged([&]() -> std::optional<std::vector<Digest>> {
           const std::string object = store.Get(key, {.revalidate = true});
           if (key.starts_with(keys::kStacks)) return DecodeSealed<StackRecord>(object).layers;
           if (key.starts_with(keys::kExports))
             return std::vector{DecodeSealed<ExportRecord>(object).layer};
           if (key.starts_with(keys::kPulls))
             return std::vector{DecodeSealed<PullRecord>(object).environment};
           if (key.starts_with(keys::kBuilds))
             return std::vector{DecodeSealed<BuildRecord>(object).environment};
           if (key.starts_with(keys::kCommits))
             return std::vector{
                 DecodeSealed<CommitRecord>(object).name.digest().value_or(Digest())};
           std::vector<LayerRef> layers = DecodeSealed<ChainEntry>(object).layers;
           std::erase_if(layers, [](const LayerRef& layer) { return !layer.digest(); });
           return DigestsOf(layers);
         })
      .value_or(std::vector<Digest>());
}

}  // namespace

std::vector<ObjectInfo> FindLeftovers(ObjectStore& store, const Reachable& reachable,
                                      const LivePacks& live, int64_t time) {
  std::set<std::string> wanted;
  for (const auto& [key, layer] : live.profile_keys()) wanted.insert(key);
  for (const auto& [digest, layer] : reachable.layers) {
    for (const LayerRef& name : layer.names) wanted.insert(keys::Newest(name));
  }
  for (const PackId& part : IndexLog(store).ReadHead().parts) wanted.insert(keys::IndexPart(part));

  std::vector<ObjectInfo> leftovers;
  for (const char* folder : {keys::kLayerProfiles, keys::kNameProfiles, keys::kProfileLocks,
                             keys::kHints, keys::kIndexParts}) {
    for (ObjectInfo& object : ListOwnObjectsBefore(store, folder, time)) {
      if (!wanted.contains(object.key)) leftovers.push_back(std::move(object));
    }
  }
  for (ObjectInfo& verdict : ListOwnObjectsBefore(store, keys::kVerdicts, time)) {
    if (!store.Size(keys::ListOf(verdict.key))) leftovers.push_back(std::move(verdict));
  }
  for (ObjectInfo& record : ListOwnObjectsBefore(store, keys::kDamage, time)) {
    const auto pack = PackId::FromHex(record.key.substr(std::strlen(keys::kDamage)));
    if (pack && !live.Has(*pack) && !store.Size(keys::Pack(*pack)))
      leftovers.push_back(std::move(record));
  }
  return leftovers;
}

void MarkAsLeaving(ObjectStore& store, const std::set<Digest>& leaving) {
  std::set<std::string> missing;
  for (const Digest& digest : leaving) missing.insert(keys::Leaving(digest));
  std::vector<std::string> changes;
  for (const ObjectInfo& mark : ListOwnObjectsBefore(store, keys::kLeaving, INT64_MAX)) {
    if (missing.erase(mark.key) == 0) changes.push_back(mark.key);
  }
  changes.insert(changes.end(), missing.begin(), missing.end());
  ParallelFor(changes.size(), kObjectsAtOnce, [&](size_t i) {
    missing.contains(changes[i]) ? store.Put(changes[i], Seal({"lv", "mark"}, ""))
                                 : store.Delete(changes[i]);
  });
}

std::vector<ObjectInfo> FindDeadImageRecords(ObjectStore& store, const Reachable& reachable,
                                             const std::set<Digest>& deleted, int64_t time) {
  std::vector<ObjectInfo> records;
  for (const char* folder : {keys::kStacks, keys::kChains, keys::kExports, keys::kPulls,
                             keys::kBuilds, keys::kCommits}) {
    std::ranges::move(ListOwnObjectsBefore(store, folder, INT64_MAX), std::back_inserter(records));
  }
  ParallelFor(records.size(), kObjectsAtOnce, [&](size_t i) {
    ObjectInfo& record = records[i];
    bool is_kept = reachable.image_records.contains(record.key);
    if (!is_kept) {
      const std::vector<Digest> layers = LayersOfImageRecord(store, record.key);
      const bool is_of_chain =
          record.key.starts_with(keys::kStacks) || record.key.starts_with(keys::kChains);
      const bool is_wanted = record.written >= time ||
                             (!is_of_chain && !layers.empty() && reachable.Has(layers.front()));
      is_kept = is_wanted && std::ranges::none_of(layers, [&](const Digest& layer) {
                  return deleted.contains(layer);
                });
    }
    if (is_kept) record = {};
  });
  std::erase_if(records, [](const ObjectInfo& record) { return record.key.empty(); });
  return records;
}

std::vector<ObjectInfo> PruneConversions(ObjectStore& store, const Reachable& reachable,
                                         const std::set<Digest>& deleted, int64_t time,
                                         bool dry_run) {
  std::vector<ObjectInfo> records = ListOwnObjectsBefore(store, keys::kImports, time);
  ParallelFor(records.size(), kObjectsAtOnce, [&](size_t i) {
    ConversionRecord record;
    try {
      record = DecodeSealed<ConversionRecord>(store.Get(records[i].key, {.revalidate = true}));
    } catch (const Error& error) {
      if (!error.IsLoss()) throw error.Within(records[i].key);
    }
    const size_t dropped =
        std::erase_if(record.variants, [&](const ConversionRecord::Variant& variant) {
          return deleted.contains(variant.layer) ||
                 (!reachable.Has(variant.layer) && !store.Size(keys::Manifest(variant.layer)));
        });
    if (record.variants.empty()) return;
    if (dropped > 0 && !dry_run) store.Put(records[i].key, EncodeSealed(record));
    records[i] = {};
  });
  std::erase_if(records, [](const ObjectInfo& record) { return record.key.empty(); });
  return records;
}

}  // namespace dsec
