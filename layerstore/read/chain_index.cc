#include "layerstore/read/chain_index.h"

#include "base/thread_pool.h"
#include "layerstore/format/keys.h"
#include "layerstore/format/sha256.h"

namespace dsec {

Digest ChainId(const std::optional<Digest>& parent, const Digest& diff_id) {
  return parent ? Sha256(parent->ToString() + " " + diff_id.ToString()) : diff_id;
}

std::optional<ChainEntry> ReadChainEntry(ObjectStore& store, const Digest& chain,
                                         ReadOptions options) {
  options.revalidate = true;
  const auto object = store.GetIfExists(keys::Chain(chain), options);
  if (!object) return std::nullopt;
  auto entry = DecodeSealed<ChainEntry>(*object);
  const auto is_layer = [](const LayerRef& name) {
    return name.digest() && name.kind() != Kind::kEnvironment;
  };
  if (entry.chain != chain || entry.layers.empty() || entry.layers.size() > kMaxLayers ||
      !std::ranges::all_of(entry.layers, is_layer)) {
    Fail(ErrorKind::kDamaged, "the entry of the chain index is malformed, or is another chain's");
  }
  return entry;
}

std::optional<StackRecord> ReadStackRecord(ObjectStore& store, const std::string& key) {
  const auto object = store.GetIfExists(key, {.revalidate = true});
  if (!object) return std::nullopt;
  auto record = DecodeSealed<StackRecord>(*object);
  if (keys::Stack(record.layers) != key)
    Fail(ErrorKind::kDamaged, "{} is another stack's record", key);
  return record;
}

std::vector<Digest> DigestsOf(const std::vector<LayerRef>& layers) {
  std::vector<Digest> digests;
  digests.reserve(layers.size());
  for (const LayerRef& layer : layers) digests.push_back(*layer.digest());
  return digests;
}

std::vector<IndexedImage> ImageFinder::Read(const std::vector<Digest>& stack) {
  if (const std::scoped_lock lock(mutex_); known_.contains(stack)) return known_[stack];
  std::vector<IndexedImage> images;
  const auto record = UnlessDamaged([&] { return ReadStackRecord(store_, keys::Stack(stack)); });
  for (const std::vector<Digest>& chains : record.value_or(StackRecord()).images) {
    IndexedImage image{stack};
    for (const Digest& chain : chains) {
      if (auto entry = UnlessDamaged([&] { return ReadChainEntry(store_, chain); }))
        image.entries.push_back(std::move(*entry));
    }
    if (!chains.empty() && image.entries.size() == chains.size())
      images.push_back(std::move(image));
  }
  const std::scoped_lock lock(mutex_);
  return known_[stack] = std::move(images);
}

std::vector<IndexedImage> ImageFinder::Find(const std::vector<LayerRef>& layers) {
  std::vector<std::vector<IndexedImage>> found(layers.size());
  ParallelFor(layers.size(), kObjectsAtOnce, [&](size_t i) {
    std::vector<Digest> bottom = DigestsOf(layers);
    bottom.resize(i + 1);
    found[i] = Read(bottom);
  });
  std::vector<IndexedImage> images;
  for (const auto& some : found) images.insert(images.end(), some.begin(), some.end());
  return images;
}

}  // namespace dsec
