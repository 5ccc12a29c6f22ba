#include "layerstore/publish/record_image.h"

#include "base/thread_pool.h"
#include "layerstore/format/keys.h"

namespace dsec {
namespace {

// Different tars can give the same layers, but seldom do.
constexpr size_t kMaxImagesOfStack = 16;

std::vector<Digest> ChainsOf(const IndexedImage& image) {
  std::vector<Digest> chains;
  chains.reserve(image.entries.size());
  for (const ChainEntry& entry : image.entries) chains.push_back(entry.chain);
  return chains;
}

StackRecord RecordOfStack(ObjectStore& store, const std::vector<Digest>& stack) {
  return UnlessDamaged([&] { return ReadStackRecord(store, keys::Stack(stack)); })
      .value_or(StackRecord{stack});
}

// With `accepts_others`, an entry with other layers will do, if the store still has them.
bool HasEntry(ObjectStore& store, const ChainEntry& entry, bool accepts_others) {
  const auto there = UnlessDamaged([&] { return ReadChainEntry(store, entry.chain); });
  if (!there) return false;
  const std::vector<Digest> layers = DigestsOf(there->layers);
  const auto exists = [&](const Digest& layer) {
    return store.Size(keys::Manifest(layer)).has_value();
  };
  return layers == DigestsOf(entry.layers) ||
         (accepts_others && std::ranges::all_of(layers, exists));
}

}  // namespace

bool HasImage(ObjectStore& store, const IndexedImage& image) {
  return std::ranges::count(RecordOfStack(store, image.stack).images, ChainsOf(image)) > 0 &&
         std::ranges::all_of(image.entries, [&](const ChainEntry& entry) {
           return HasEntry(store, entry, /*accepts_others=*/true);
         });
}

void RecordImage(ObjectStore& store, const IndexedImage& image) {
  // A lower entry may be the top of another image, whose merged layers are the better choice.
  ParallelFor(image.entries.size(), kObjectsAtOnce, [&](size_t i) {
    const ChainEntry& entry = image.entries[i];
    if (!HasEntry(store, entry, /*accepts_others=*/i + 1 < image.entries.size()))
      store.Put(keys::Chain(entry.chain), EncodeSealed(entry));
  });
  StackRecord record = RecordOfStack(store, image.stack);
  if (std::ranges::count(record.images, ChainsOf(image)) > 0) return;
  record.images.insert(record.images.begin(), ChainsOf(image));
  record.images.resize(std::min(record.images.size(), kMaxImagesOfStack));
  store.Put(keys::Stack(image.stack), EncodeSealed(record));
}

}  // namespace dsec
