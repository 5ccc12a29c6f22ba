#include "layerstore/sync/sync.h"

#include <algorithm>

#include "base/error.h"
#include "base/notice.h"
#include "base/thread_pool.h"
#include "layerstore/format/keys.h"
#include "layerstore/gc/pins.h"
#include "layerstore/publish/publish.h"
#include "layerstore/publish/record_image.h"
#include "layerstore/read/layer_objects.h"
#include "layerstore/read/resolve.h"

namespace dsec {
namespace {

// The work is done in waves. That bounds memory use, and how long a writer relies on what it has
// looked up.
constexpr size_t kRefsPerWave = 512;
constexpr uint64_t kChunksPerWave = 1'000'000;

class Syncer {
 public:
  Syncer(ObjectStore& from, ObjectStore& to, std::shared_future<void> writable,
         const SyncOptions& options)
      : from_(from), to_(to), writable_(std::move(writable)), options_(options) {}

  SyncReport Run(std::span<const Ref> refs) && {
    while (!refs.empty()) {
      const auto some = refs.first(std::min(kRefsPerWave, refs.size()));
      refs = refs.subspan(some.size());
      std::vector<Item> items(some.size());
      ParallelFor(some.size(), kObjectsAtOnce, [&](size_t i) {
        items[i] = Examine(some[i]);
        if (items[i].ref != nullptr) AddImages(items[i]);
      });
      std::erase_if(items, [](const Item& item) { return item.ref == nullptr; });
      ReadManifests(items);
      for (std::span rest(items); !rest.empty();) rest = rest.subspan(RunWave(rest));
    }
    std::ranges::sort(report_.published, {}, &LayerRef::ToString);
    std::ranges::sort(report_.failures, {}, &SyncFailure::name);
    return std::move(report_);
  }

 private:
  struct Item {
    const Ref* ref = nullptr;
    bool is_in_target = false;
    std::vector<LayerRef> names;
    std::vector<LayerToCopy*> layers;  // One for each of `names`.
    // The images that TO's chain index lacks. The last `image_layers` of `names` are only for them.
    std::vector<IndexedImage> images;
    size_t image_layers = 0;
  };

  static bool IsPin(const Ref& ref) { return ref.name.version().empty(); }

  void Update(const std::function<void()>& change) {
    const std::scoped_lock lock(mutex_);
    change();
    if (options_.on_progress) options_.on_progress(report_);
  }

  void Reject(const Ref& ref, const std::string& reason) {
    Update([&] { report_.failures.push_back({ref.name.Label(), reason}); });
  }

  // This runs before any copying, so that nothing is copied for a name that is already taken in TO.
  Item Examine(const Ref& ref) {
    if (IsPin(ref)) return {&ref, HasPin(to_, ref.name), LayersWithBases(from_, ref)};
    const auto object = to_.GetIfExists(keys::Ref(ref.name), {.revalidate = true});
    bool same = false;
    BestEffort([&] { same = object && Ref::Decode(*object).name == ref.name; });
    try {
      if (object && !same) CheckTagIsFree(to_, ref.name, ref.target(), options_.force);
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::kUnavailable) throw;
      Reject(ref, error.Within("store " + to_.Name()).what());
      return {};
    }
    return {&ref, same, LayersWithBases(from_, ref)};
  }

  void AddImages(Item& item) {
    const size_t own = item.names.size();
    for (IndexedImage& image : images_.Find(item.ref->Layers())) {
      if (HasImage(to_, image)) continue;
      for (const ChainEntry& entry : image.entries) {
        for (const LayerRef& layer : entry.layers) {
          if (std::ranges::count(item.names, layer.digest(), &LayerRef::digest) == 0)
            item.names.push_back(layer);
        }
      }
      item.images.push_back(std::move(image));
    }
    item.image_layers = item.names.size() - own;
  }

  void ReadManifests(std::vector<Item>& items) {
    layers_.clear();
    copied_.clear();
    std::vector<LayerToCopy*> unread;
    for (Item& item : items) {
      for (const LayerRef& name : item.names) {
        LayerToCopy& layer = layers_[*name.digest()];
        if (layer.names.empty()) unread.push_back(&layer);
        if (std::ranges::count(layer.names, name) == 0) layer.names.push_back(name);
        layer.is_published = layer.is_published && item.is_in_target && item.images.empty();
        item.layers.push_back(&layer);
      }
    }
    ParallelFor(unread.size(), kObjectsAtOnce, [&](size_t i) {
      LayerToCopy& layer = *unread[i];
      try {
        FromAnyStore(Alone(from_), layer.names.front().Label(),
                     [&](ObjectStore&, const ReadOptions& options) {
                       layer.manifest = ReadManifest(from_, layer.digest(), options);
                     });
      } catch (const Error& error) {
        if (!error.IsLoss()) throw;
        layer.failure = error.what();
      }
    });
  }

  // Syncs the first few of `items`, and returns how many.
  size_t RunWave(std::span<const Item> items) {
    std::vector<LayerToCopy*> layers;
    size_t count = 0;
    for (uint64_t chunks = 0; count < items.size() && chunks < kChunksPerWave; ++count) {
      for (LayerToCopy* layer : items[count].layers) {
        if (!layer->failure.empty() || !copied_.insert(layer).second) continue;
        layers.push_back(layer);
        chunks += layer->manifest.chunk_count;
      }
    }
    LayerCopier(from_, to_, writable_, options_.index_copies, options_.dry_run,
                [this](const SyncTotals& more) { Update([&] { report_.totals += more; }); })
        .Copy(layers);

    // Publish the versions of one name in order, so that the newest becomes the predecessor of the
    // next.
    std::map<std::string, std::vector<const Item*>> families;
    for (const Item& item : items.first(count)) families[item.ref->name.family()].push_back(&item);
    ParallelFor(families.size(), kObjectsAtOnce, [&](size_t i) {
      for (const Item* item : std::next(families.begin(), static_cast<ptrdiff_t>(i))->second)
        Finish(*item);
    });
    return count;
  }

  void Finish(const Item& item) {
    const Ref& ref = *item.ref;
    const auto has_failed = [](const LayerToCopy* layer) { return !layer->failure.empty(); };
    const auto failed = std::ranges::find_if(item.layers, has_failed);
    if (failed < item.layers.end() - static_cast<ptrdiff_t>(item.image_layers)) {
      return Reject(ref, (*failed)->failure);
    }
    if (failed != item.layers.end()) {
      Warn(fmt::format("engines will download the image of {}: {}", ref.name.Label(),
                       (*failed)->failure));
    } else if (!options_.dry_run) {
      for (const IndexedImage& image : item.images) RecordImage(to_, image);
    }
    if (item.is_in_target) return Update([&] { ++report_.unchanged; });
    try {
      if (!options_.dry_run)
        IsPin(ref) ? void(AddPin(to_, {ref})) : Publish(to_, ref, options_.force);
    } catch (const Error& error) {
      return Reject(ref, error.Within("store " + to_.Name()).what());
    }
    // Publishing a layer's ref records it as the newest, but an environment's layers may have no
    // refs.
    for (const LayerRef& layer :
         ref.environment && !options_.dry_run ? ref.Layers() : std::vector<LayerRef>()) {
      if (layer.kind()) NoteNewest(to_, layer, *layer.digest());
    }
    Update([&] { report_.published.push_back(ref.name); });
  }

  ObjectStore& from_;
  ObjectStore& to_;
  const std::shared_future<void> writable_;
  const SyncOptions& options_;
  ImageFinder images_{from_};
  std::map<Digest, LayerToCopy> layers_;
  std::set<const LayerToCopy*> copied_;

  std::mutex mutex_;
  SyncReport report_;
};

}  // namespace

SyncReport Sync(ObjectStore& from, ObjectStore& to, const std::vector<Ref>& refs,
                const SyncOptions& options) {
  // Preparing a store takes several round trips. The first wave starts reading in the meantime.
  const std::shared_future<void> writable = std::async(std::launch::async, [&] {
    if (!options.dry_run) {
      PrepareStore(to);
    } else if (!to.List("", 1).empty()) {
      RequireStore(to);
    }
  });
  try {
    SyncReport report = Syncer(from, to, writable, options).Run(refs);
    writable.get();
    return report;
  } catch (const Error& error) {
    writable.get();  // If preparing the store failed, report that error instead.
    throw error.Within(fmt::format("syncing {} to {}", from.Name(), to.Name()));
  }
}

}  // namespace dsec
