#include "launcher/fleet/cloud_layers.h"

#include "base/error.h"
#include "layerstore/format/sha256.h"
#include "layerstore/read/layer_objects.h"
#include "layerstore/read/resolve.h"

namespace dsec {
namespace {

// How long answers are cached. A burst of requests asks the store only once, and a layer that
// `dsec-sync` has just copied is noticed soon.
constexpr Duration kTrustPresence = std::chrono::seconds(30);
constexpr Duration kTrustAbsence = std::chrono::seconds(1);
constexpr size_t kMaxKnown = 10'000;

}  // namespace

std::string DigestOfLayers(const std::vector<LayerRef>& layers) {
  std::string digests;
  for (const LayerRef& layer : layers) digests += layer.digest()->bytes();
  return Sha256(digests).ToString();
}

std::optional<std::string> CloudLayers::Find(const std::string& environment) {
  std::unique_lock lock(mutex_);
  const auto known = known_.find(environment);
  if (known != known_.end() && Clock::now() < known->second.until) return known->second.layers;
  lock.unlock();
  std::optional<std::string> found;
  BestEffort([&] {
    const std::vector<LayerRef> layers = Resolve(ParseEnvironment(environment), store_).layers;
    // Checking the manifest is enough, because it is written after everything that it refers to.
    for (const LayerRef& layer : layers) ReadManifest(*store_.front(), *layer.digest());
    found = DigestOfLayers(layers);
  });
  lock.lock();
  if (known_.size() >= kMaxKnown) known_.clear();
  known_[environment] = {found, Clock::now() + (found ? kTrustPresence : kTrustAbsence)};
  return found;
}

}  // namespace dsec
