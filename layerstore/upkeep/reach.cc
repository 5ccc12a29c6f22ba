#include "layerstore/upkeep/reach.h"

#include <algorithm>
#include <mutex>

#include "base/error.h"
#include "base/thread_pool.h"
#include "layerstore/environment.h"
#include "layerstore/garbage.h"
#include "layerstore/keys.h"
#include "layerstore/layer_objects.h"
#include "layerstore/upkeep/pins.h"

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
        // One that has just been removed has a tombstone.
        if (error.kind() == ErrorKind::kNotFound) return;
        if (!error.IsLoss()) throw error.Within(tag->Label());
        Fail(error.kind(),
             "{}: {}; mend it with `verify --repair-from`, or drop it with `rm --force`",
             tag->Label(), error.what());
      }
    });
    for (const bool environments : {false, true}) {
      for (const auto& ref : refs) {
        if (ref && ref->environment.has_value() == environments) Mark(*ref, /*required=*/true);
      }
    }
  }

  void MarkPins() {
    const std::vector<Pin> pins = ReadPins(store_);
    ParallelFor(pins.size(), kObjectsAtOnce,
                [&](size_t i) { MarkDigest(pins[i].name, /*required=*/true); });
  }

  // After the others, so that it sees what was dropped or renamed while they were read.
  void MarkTombstones(int64_t since) {
    std::vector<ObjectInfo> found;
    store_.Scan(keys::kTombstones, [&](const ObjectInfo& object) {
      found.push_back(object);
      return true;
    });
    ParallelFor(found.size(), kObjectsAtOnce, [&](size_t i) {
      const auto object = store_.GetIfExists(found[i].key);
      if (!object) return;
      Tombstone tombstone;
      try {
        tombstone = DecodeSealed<Tombstone>(*object);
      } catch (const Error& error) {
        if (found[i].written >= since || !error.IsLoss()) throw error.Within(found[i].key);
      }
      // Either clock may be wrong, so the later one counts.
      if (std::max(tombstone.time, found[i].written) < since) {
        const std::scoped_lock lock(mutex_);
        reach_.expired_tombstones.push_back(found[i].key);
        return;
      }
      for (const auto& target : {tombstone.name.digest(), tombstone.successor}) {
        if (target) MarkDigest(tombstone.name.PinnedTo(*target), /*required=*/false);
      }
    });
  }

  // A snapshot is of no use without the layers that it was made on.
  Reach ReadManifests() && {
    std::set<Digest> done;
    while (done.size() < reach_.layers.size()) {
      std::vector<std::pair<Digest, Reach::Layer>> next;
      for (const auto& [digest, layer] : reach_.layers) {
        if (done.insert(digest).second) next.emplace_back(digest, layer);
      }
      ParallelFor(next.size(), kObjectsAtOnce, [&](size_t i) {
        Reading(next[i].second.names.front(), next[i].second.required, [&] {
          const Manifest manifest = ReadManifest(store_, next[i].first);
          for (const LayerRef& base : BasesIn(store_, manifest))
            Mark({base}, next[i].second.required);
          const std::scoped_lock lock(mutex_);
          reach_.layers.at(next[i].first).unpacked_bytes = manifest.unpacked_bytes;
        });
      });
    }
    return std::move(reach_);
  }

 private:
  static void Reading(const LayerRef& name, bool required, const std::function<void()>& read) {
    try {
      read();
    } catch (const Error& error) {
      if (required || !error.IsLoss()) throw error.Within(name.Label());
    }
  }

  void MarkDigest(const LayerRef& name, bool required) {
    Reading(name, required, [&] {
      Ref ref{name};
      if (name.kind().value_or(Kind::kEnvironment) == Kind::kEnvironment) {
        std::string object = ReadManifestObject(store_, ref.target());
        if (HasTag(Environment::kType, object)) ref.environment = std::move(object);
      }
      Mark(ref, required);
    });
  }

  void Mark(const Ref& ref, bool required) {
    const std::vector<LayerRef> layers = ref.Layers();
    const std::scoped_lock lock(mutex_);
    if (ref.environment) reach_.environments.insert(ref.target());
    for (const LayerRef& name : layers) {
      Reach::Layer& layer = reach_.layers[*name.digest()];
      if (required) layer.required = true;
      if (named_.insert(name.ToString()).second) layer.names.push_back(name);
    }
  }

  ObjectStore& store_;
  std::mutex mutex_;
  Reach reach_;
  std::set<std::string> named_;
};

}  // namespace

Reach FindReach(ObjectStore& store, std::optional<int64_t> tombstones_since) {
  Marker marker(store);
  marker.MarkRefs();
  marker.MarkPins();
  if (tombstones_since) marker.MarkTombstones(*tombstones_since);
  return std::move(marker).ReadManifests();
}

}  // namespace dsec
