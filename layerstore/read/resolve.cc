#include "layerstore/read/resolve.h"

#include <algorithm>

#include "base/error.h"
#include "base/thread_pool.h"
#include "layerstore/read/layer_objects.h"

namespace dsec {

Ref LookUp(const StoreList& stores, const LayerRef& name) {
  Ref ref{name};
  if (name.digest() && name.kind() && name.kind() != Kind::kEnvironment) return ref;
  FromAnyStore(stores, name.Label(), [&](ObjectStore& store, const ReadOptions& options) {
    if (!name.digest()) {
      ref = ReadRef(store, name);
      return;
    }
    std::string object = ReadManifestObject(store, *name.digest(), options);
    if (HasTag(Environment::kType, object)) {
      ref.environment = std::move(object);
    } else if (name.kind()) {
      Fail(ErrorKind::kConflict,
           "that digest is a layer's, not an environment's; write it without env/");
    }
  });
  return ref;
}

std::vector<LayerRef> LayersWithBases(ObjectStore& store, const Ref& ref) {
  std::vector<LayerRef> layers = ref.Layers();
  for (const LayerRef& layer : ref.Layers()) {
    if (layer.kind().value_or(Kind::kSnapshot) != Kind::kSnapshot) continue;
    try {
      for (const LayerRef& base : BasesIn(store, ReadManifest(store, *layer.digest()))) {
        if (std::ranges::count(layers, base.digest(), &LayerRef::digest) == 0)
          layers.push_back(base);
      }
    } catch (const Error& error) {
      // A missing or damaged layer is reported by the code that reads it next.
      if (!error.IsLoss()) throw;
    }
  }
  return layers;
}

Environment Resolve(const std::vector<LayerRef>& names,
                    const std::function<Ref(const LayerRef&)>& look_up) {
  std::vector<Ref> refs(names.size());
  ParallelFor(names.size(), kMaxLayers, [&](size_t i) { refs[i] = look_up(names[i]); });
  Environment environment;
  for (const Ref& ref : refs) {
    try {
      environment.Stack(ref.environment ? Environment::Decode(*ref.environment)
                                        : Environment{.layers = {ref.name}});
    } catch (const Error& error) {
      throw error.Within(ref.name.Label());
    }
  }
  return environment;
}

Environment Resolve(const std::vector<LayerRef>& names, const StoreList& stores) {
  return Resolve(names, [&](const LayerRef& name) { return LookUp(stores, name); });
}

}  // namespace dsec
