#include "layerstore/verify/verify.h"

#include <algorithm>

#include "base/error.h"
#include "base/thread_pool.h"
#include "layerstore/format/keys.h"
#include "layerstore/gc/pins.h"
#include "layerstore/publish/mend.h"
#include "layerstore/publish/publish.h"
#include "layerstore/publish/relocate.h"
#include "layerstore/read/layer_objects.h"
#include "layerstore/read/resolve.h"
#include "layerstore/verify/layer_check.h"

namespace dsec {
namespace {

using Damage = VerifyReport::Damage;

constexpr size_t kLayersCheckedAtOnce = 4;

// A repair that fails leaves the damage in the report, with the reason.
void TryRepair(Damage& damage, const std::function<void()>& repair) {
  try {
    repair();
    damage.repaired = true;
  } catch (const Error& error) {
    damage.problems.emplace_back(error.Within("not repaired").what());
  }
}

class Verifier {
 public:
  Verifier(const std::shared_ptr<ObjectStore>& store, const VerifyOptions& options)
      : store_(store),
        options_(options),
        checker_(*store, options.with_fsck, [this](uint64_t bytes) { Advance(0, bytes); }) {}

  VerifyReport Run() && {
    std::vector<LayerRef> names = options_.names;
    if (names.empty()) {
      names = ListTags(*store_);
      for (const Pin& pin : ReadPins(*store_))
        std::ranges::copy(pin.names, std::back_inserter(names));
    }
    report_.names = names.size();
    std::vector<std::optional<Ref>> refs(names.size());
    ParallelFor(names.size(), kObjectsAtOnce, [&](size_t i) { refs[i] = CheckName(names[i]); });
    const std::vector<Layer> layers = LayersOf(refs);
    report_.layers = layers.size();
    std::vector<LayerHealth> health(layers.size());
    ParallelFor(layers.size(), kLayersCheckedAtOnce, [&](size_t i) {
      health[i] = checker_.Check(layers[i].name);
      Advance(1, 0);
    });
    std::vector<Digest> repaired;
    for (size_t i = 0; i < layers.size(); ++i) {
      report_.notes.insert(report_.notes.end(), health[i].notes.begin(), health[i].notes.end());
      if (health[i].problems.empty()) continue;
      Damage& damage = report_.damage.emplace_back(
          Damage{layers[i].name.Label(), layers[i].used_by, health[i].problems, health[i].files});
      if (options_.repair_from) TryRepair(damage, [&] { Repair(layers[i].name, health[i]); });
      if (damage.repaired) repaired.push_back(*layers[i].name.digest());
    }
    if (!repaired.empty()) RepairOtherLayers(checker_.chunks(), repaired);
    // Write repaired refs last, because a ref may be written only after its layers.
    for (const Ref& ref : unwritten_) {
      Damage& damage = *std::ranges::find(report_.damage, ref.name.Label(), &Damage::name);
      damage.repaired = false;
      TryRepair(damage, [&] { Publish(*store_, ref, /*force=*/true); });
    }
    std::ranges::stable_sort(report_.damage, {}, &Damage::name);
    return std::move(report_);
  }

 private:
  struct Layer {
    LayerRef name;
    std::vector<std::string> used_by;  // The layer's other names, and the environments that use it.
  };

  std::vector<Layer> LayersOf(const std::vector<std::optional<Ref>>& refs) const {
    std::vector<Layer> layers;
    std::map<Digest, size_t> numbers;
    for (const auto& ref : refs) {
      for (const LayerRef& name : ref ? LayersWithBases(*store_, *ref) : std::vector<LayerRef>()) {
        const auto [entry, is_new] = numbers.try_emplace(*name.digest(), layers.size());
        if (is_new) layers.push_back({name});
        Layer& layer = layers[entry->second];
        if (ref->name.Label() != layer.name.Label()) layer.used_by.push_back(ref->name.Label());
      }
    }
    return layers;
  }

  void Advance(size_t layers, uint64_t bytes) {
    const std::scoped_lock lock(mutex_);
    layers_done_ += layers;
    report_.checked_bytes += bytes;
    if (options_.on_progress)
      options_.on_progress(layers_done_, report_.layers, report_.checked_bytes);
  }

  // Returns the name's ref, if it can be read or repaired.
  std::optional<Ref> CheckName(const LayerRef& name) {
    std::optional<Ref> ref;
    try {
      ref = name.digest() ? LookUp({store_}, name) : ReadRef(*store_, name);
      if (ref->environment) ReadManifestObject(*store_, ref->target(), {.revalidate = true});
      return ref;
    } catch (const Error& error) {
      if (!error.IsLoss()) throw error.Within(name.Label());
      if (!ref && !name.digest() && error.kind() == ErrorKind::kNotFound) {
        // A listed name has been removed since the listing. A name from the user is a mistake, for
        // which LookUp() throws.
        return options_.names.empty() ? std::nullopt : std::optional(LookUp({store_}, name));
      }
      Damage damage{.name = name.Label(), .problems = {error.what()}};
      if (options_.repair_from) TryRepair(damage, [&] { ref = RepairName(name, ref); });
      const std::scoped_lock lock(mutex_);
      report_.damage.push_back(std::move(damage));
      return ref;
    }
  }

  Ref RepairName(const LayerRef& name, const std::optional<Ref>& readable) {
    Ref ref = readable ? *readable : LookUp({options_.repair_from}, name);
    if (ref.environment) store_->Put(keys::Manifest(ref.target()), *ref.environment);
    const std::scoped_lock lock(mutex_);
    if (!readable && !name.digest()) unwritten_.push_back(ref);
    return ref;
  }

  void Repair(const LayerRef& name, LayerHealth health) {
    const StoredLayer layer({store_, options_.repair_from}, name);
    if (health.has_bad_object) {
      CopyLayerContent(layer, *store_);
      store_->Put(keys::Manifest(layer.digest()), layer.manifest().Encode());
      health = checker_.Check(name);
    }
    if (health.problems.empty()) return;
    if (!relocator_) relocator_.emplace(*store_);
    relocator_->Move(
        layer, [&](size_t index, const PackId&) { return health.bad_chunks.contains(index); });
    health = checker_.Check(name);
    if (!health.problems.empty()) Fail(ErrorKind::kDamaged, "{}", health.problems.front());
  }

  const std::shared_ptr<ObjectStore> store_;
  const VerifyOptions& options_;
  LayerChecker checker_;
  std::optional<Relocator> relocator_;

  std::mutex mutex_;  // Guards all below while threads run.
  VerifyReport report_;
  std::vector<Ref> unwritten_;
  size_t layers_done_ = 0;
};

}  // namespace

VerifyReport Verify(const std::shared_ptr<ObjectStore>& store, const VerifyOptions& options) {
  RequireStore(*store);
  if (options.repair_from) RequireStore(*options.repair_from);
  return Verifier(store, options).Run();
}

}  // namespace dsec
