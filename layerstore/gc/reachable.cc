#include "layerstore/gc/reachable.h"

#include <algorithm>
#include <mutex>

#include "base/error.h"
#include "base/thread_pool.h"
#include "layerstore/core/environment.h"
#include "layerstore/format/keys.h"
#include "layerstore/gc/pins.h"
#include "layerstore/read/chain_index.h"
#include "layerstore/read/layer_objects.h"
#include "layerstore/records/gc_protocol.h"

namespace dsec {
namespace {

class Marker {
 public:
  explicit Marker(ObjectStore& store) : store_(store) {}

  void MarkRefs() {
    const std::vector<std::string> found = store_.List(keys::kRefs);
    std::vector<std::optional<Ref>> refs(found.size());
    ParallelFor(found.size(), kObjectsAtOnce, [&](size_t i) {
      const auto tag = keys::TagOfRef(found[i]);
      if (!tag) Fail("{} is not a ref's key; move it out of the store", found[i]);
      try {
        refs[i] = ReadRef(store_, *tag);
      } catch (const Error& error) {
        // The ref has just been removed. Its tombstone will be marked later.
        if (error.kind() == ErrorKind::kNotFound) return;
        if (!error.IsLoss()) throw error.Within(tag->Label());
        Fail(error.kind(),
             "{}: {}; repair it with `verify --repair-from`, or drop it with `rm --force`",
             tag->Label(), error.what());
      }
    });
    for (const bool environments : {false, true}) {
      for (const auto& ref : refs) {
        if (ref && ref->environment.has_value() == environments)
          Mark(*ref, {.required = true, .users = 1});
      }
    }
  }

  void MarkPins() {
    std::vector<LayerRef> names;
    for (const Pin& pin : ReadPins(store_)) std::ranges::copy(pin.names, std::back_inserter(names));
    ParallelFor(names.size(), kObjectsAtOnce,
                [&](size_t i) { MarkDigest(names[i], {.required = true}); });
  }

  // Call this after marking refs and pins, so that it sees the tombstones of names that were
  // removed or moved in the meantime.
  void MarkTombstonesAndLeases(const UnnamedContentLimits& limits) {
    const std::vector<ObjectInfo> found = store_.Inventory(keys::kTombstones);
    reachable_.leases = limits.other_leases;
    ParallelFor(found.size(), kObjectsAtOnce, [&](size_t i) {
      if (found[i].key.starts_with(keys::kLeases)) {
        auto lease = ReadIfRecent<StoreLease>(found[i], limits.leases_since);
        const std::scoped_lock lock(mutex_);
        if (lease) reachable_.leases.push_back(std::move(*lease));
      } else if (const auto tombstone =
                     ReadIfRecent<Tombstone>(found[i], limits.tombstones_since)) {
        for (const auto& target : {tombstone->name.digest(), tombstone->successor}) {
          if (target) MarkDigest(tombstone->name.PinnedTo(*target), {.name_lost = tombstone->time});
        }
      }
    });
    std::map<std::string, LayerRef> distinct;
    for (const StoreLease& lease : reachable_.leases) {
      for (const StoreLease::Use& use : lease.uses) distinct.emplace(use.name.ToString(), use.name);
    }
    std::vector<LayerRef> leased;
    leased.reserve(distinct.size());
    for (const auto& [text, name] : distinct) {
      if (name.digest()) leased.push_back(name);
    }
    ParallelFor(leased.size(), kObjectsAtOnce,
                [&](size_t i) { MarkDigest(leased[i], {.leased = true}); });
  }

  // Call this after everything else has been marked. An image is kept for as long as its whole
  // stack.
  void MarkImages() {
    const std::vector<std::string> found = store_.List(keys::kStacks);
    const std::map<Digest, Reachable::Layer> kept = reachable_.layers;
    ParallelFor(found.size(), kObjectsAtOnce, [&](size_t i) {
      const auto record = UnlessDamaged([&] { return ReadStackRecord(store_, found[i]); });
      if (!record) return;
      Reachable::Hold hold{.indexed = true};
      for (const Digest& digest : record->layers) {
        const auto layer = kept.find(digest);
        if (layer == kept.end() || !layer->second.present) return;
        hold.indexed = hold.indexed && layer->second.hold.required;
        hold.name_lost = std::max(hold.name_lost, layer->second.hold.name_lost);
      }
      MarkImageRecord(found[i]);
      for (const std::vector<Digest>& chains : record->images) {
        for (const Digest& chain : chains) {
          const auto entry = UnlessDamaged([&] { return ReadChainEntry(store_, chain); });
          if (!entry) continue;
          MarkImageRecord(keys::Chain(chain));
          for (const LayerRef& layer : entry->layers) Mark({layer}, hold);
        }
      }
    });
  }

  Reachable Take() && { return std::move(reachable_); }

  // Also marks the layers that each snapshot was made on, since it is useless without them.
  void ReadManifests() {
    while (read_.size() < reachable_.layers.size()) {
      std::vector<std::pair<Digest, Reachable::Layer>> next;
      for (const auto& [digest, layer] : reachable_.layers) {
        if (read_.insert(digest).second) next.emplace_back(digest, layer);
      }
      ParallelFor(next.size(), kObjectsAtOnce, [&](size_t i) {
        const Digest& digest = next[i].first;
        const Reachable::Layer& layer = next[i].second;
        ReadToleratingLoss(layer.names.front(), layer.hold, [&] {
          const Manifest manifest = ReadManifest(store_, digest);
          for (const LayerRef& base : BasesIn(store_, manifest)) Mark({base}, layer.hold);
          const std::scoped_lock lock(mutex_);
          reachable_.layers.at(digest).present = true;
          reachable_.layers.at(digest).unpacked_bytes = manifest.unpacked_bytes;
        });
      });
    }
  }

 private:
  void MarkImageRecord(const std::string& key) {
    const std::scoped_lock lock(mutex_);
    reachable_.image_records.insert(key);
  }

  template <typename Record>
  std::optional<Record> ReadIfRecent(const ObjectInfo& info, int64_t since) {
    const auto object = store_.GetIfExists(info.key, {.revalidate = true});
    if (!object) return std::nullopt;
    Record record;
    try {
      record = DecodeSealed<Record>(*object);
    } catch (const Error& error) {
      if (info.written >= since || !error.IsLoss()) throw error.Within(info.key);
    }
    // Use the later of the writer's time and the store's, since either clock may be wrong.
    record.time = std::max(record.time, info.written);
    if (record.time >= since) return record;
    const std::scoped_lock lock(mutex_);
    reachable_.expired_tombstones.push_back(info.key);
    return std::nullopt;
  }

  static void ReadToleratingLoss(const LayerRef& name, const Reachable::Hold& hold,
                                 const std::function<void()>& read) {
    try {
      read();
    } catch (const Error& error) {
      if (hold.required || !error.IsLoss()) throw error.Within(name.Label());
    }
  }

  void MarkDigest(const LayerRef& name, const Reachable::Hold& hold) {
    ReadToleratingLoss(name, hold, [&] {
      Ref ref{name};
      if (name.kind().value_or(Kind::kEnvironment) == Kind::kEnvironment) {
        std::string object = ReadManifestObject(store_, ref.target());
        if (HasTag(Environment::kType, object)) ref.environment = std::move(object);
      }
      Mark(ref, hold);
    });
  }

  void Mark(const Ref& ref, const Reachable::Hold& hold) {
    const std::vector<LayerRef> layers = ref.Layers();
    const std::scoped_lock lock(mutex_);
    if (ref.environment) reachable_.environments[ref.target()].Add(hold);
    for (const LayerRef& name : layers) {
      Reachable::Layer& layer = reachable_.layers[*name.digest()];
      layer.hold.Add(hold);
      if (named_.insert(name.ToString()).second) layer.names.push_back(name);
    }
  }

  ObjectStore& store_;
  std::mutex mutex_;
  Reachable reachable_;
  std::set<std::string> named_;
  std::set<Digest> read_;  // The layers whose manifests have been read.
};

}  // namespace

void Reachable::Hold::Add(const Hold& more) {
  users += more.users;
  required = required || more.required;
  leased = leased || more.leased;
  indexed = indexed || more.indexed;
  name_lost = std::max(name_lost, more.name_lost);
}

std::set<Digest> Reachable::Unnamed() const {
  std::set<Digest> unnamed;
  for (const auto& [digest, layer] : layers) {
    if (layer.present && !layer.hold.required && !layer.hold.indexed) unnamed.insert(digest);
  }
  for (const auto& [digest, hold] : environments) {
    if (!hold.required) unnamed.insert(digest);
  }
  return unnamed;
}

Reachable FindReachable(ObjectStore& store, const std::optional<UnnamedContentLimits>& limits) {
  Marker marker(store);
  marker.MarkRefs();
  marker.MarkPins();
  if (limits) marker.MarkTombstonesAndLeases(*limits);
  marker.ReadManifests();
  marker.MarkImages();
  marker.ReadManifests();
  return std::move(marker).Take();
}

}  // namespace dsec
