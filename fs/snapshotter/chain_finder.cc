#include "fs/snapshotter/chain_finder.h"

#include "base/thread_pool.h"
#include "fs/log/log.h"
#include "layerstore/read/chain_index.h"
#include "layerstore/read/layer_objects.h"

namespace dsec {
namespace {

constexpr Duration kLookupPatience = std::chrono::seconds(3);
// A store that failed is not asked for a while, so that an image's other layers neither wait for it
// nor each log a line.
constexpr Duration kShunTime = std::chrono::seconds(10);

std::vector<LayerRef> FindIn(ObjectStore& store, const Digest& chain,
                             const std::vector<LayerRef>& known) {
  const ReadOptions quickly{.once = true, .patience = kLookupPatience};
  std::vector<LayerRef> layers =
      ReadChainEntry(store, chain, quickly).value_or(ChainEntry()).layers;
  // Once the engine has skipped the download, a missing layer could no longer be made up for.
  ParallelFor(layers.size(), kObjectsAtOnce, [&](size_t i) {
    if (std::ranges::count(known, layers[i].digest(), &LayerRef::digest) == 0)
      ReadManifest(store, *layers[i].digest(), quickly);
  });
  // A filesystem that is not mounted looks like a store without the entry.
  if (layers.empty() && store.IsLocal() && !IsStore(store))
    Fail(ErrorKind::kUnavailable, "there is no store there");
  return layers;
}

}  // namespace

std::vector<LayerRef> ChainFinder::Find(const std::string& chain,
                                        const std::vector<LayerRef>& known) {
  Digest digest;
  if (!BestEffort([&] { digest = Digest::Parse(chain); })) return {};
  for (size_t i = 0; i < stores_.size(); ++i) {
    if (const std::scoped_lock lock(mutex_); Clock::now() < shunned_until_[i]) continue;
    try {
      if (std::vector<LayerRef> layers = FindIn(*stores_[i], digest, known); !layers.empty())
        return layers;
    } catch (const Error& error) {
      Log(Severity::kWarning, "ordinary_pull",
          {{"chain", chain}, {"store", stores_[i]->Name()}, {"error", error.what()}});
      const std::scoped_lock lock(mutex_);
      if (!error.IsLoss()) shunned_until_[i] = Clock::now() + kShunTime;
    }
  }
  return {};
}

}  // namespace dsec
