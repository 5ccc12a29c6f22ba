#include "tools/mkdsec-layer/holders.h"

#include "base/error.h"
#include "base/thread_pool.h"
#include "layerstore/gc/name_patterns.h"

namespace dsec {

std::vector<NamedEnvironment> ReadEnvironments(ObjectStore& store,
                                               const std::vector<std::string>& patterns) {
  RequireStore(store);
  std::map<std::string, LayerRef> tags;
  for (const LayerRef& tag :
       patterns.empty() ? ListTags(store, "env/") : NameMatcher(store).Expand(patterns)) {
    if (tag.kind() != Kind::kEnvironment || tag.digest())
      Fail(ErrorKind::kUsage, "{} is not the name of an environment; write env/NAME:VERSION",
           tag.Label());
    tags.emplace(tag.Label(), tag);
  }
  std::vector<NamedEnvironment> all;
  all.reserve(tags.size());
  for (const auto& [label, tag] : tags) all.push_back({tag});
  ParallelFor(all.size(), kObjectsAtOnce, [&](size_t i) {
    try {
      const Ref ref = ReadRef(store, all[i].name);
      all[i] = {ref.name, Environment::Decode(ref.environment.value())};
    } catch (const Error& error) {
      if (!error.IsLoss()) throw error.Within("store " + store.Name());
      all[i].error = error.kind() == ErrorKind::kNotFound ? "it is not in the store" : error.what();
    }
  });
  return all;
}

Environment ResolveHeld(const std::string& text, const StoreList& stores,
                        const std::vector<NamedEnvironment>& environments) {
  return Resolve(ParseEnvironment(text), [&](const LayerRef& name) {
    try {
      return LookUp(stores, name);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kNotFound) throw;
      std::map<Digest, LayerRef> held;
      for (const NamedEnvironment& each : environments) {
        for (const LayerRef& layer : each.environment.layers) {
          if (layer.Label() == name.Label()) held.emplace(*layer.digest(), layer);
        }
      }
      if (held.empty()) throw;
      if (held.size() == 1) return Ref{held.begin()->second};
      Fail("{} was removed, and has named {} layers; give a digest, such as {}", name.Label(),
           held.size(), held.begin()->first.ToString());
    }
  });
}

}  // namespace dsec
