#include "layerstore/upkeep/pins.h"

#include <algorithm>

#include "base/error.h"
#include "base/thread_pool.h"
#include "layerstore/keys.h"
#include "layerstore/publish.h"

namespace dsec {

void AddPin(ObjectStore& store, const Ref& target) {
  SecureTarget(store, target);
  store.Put(keys::Pin(target.target()), EncodeSealed(Pin{target.name, UnixSeconds()}));
}

void RemovePin(ObjectStore& store, const Pin& pin) {
  WriteTombstone(store, pin.name, std::nullopt);
  store.Delete(keys::Pin(*pin.name.digest()));
}

std::vector<Pin> ReadPins(ObjectStore& store) {
  const std::vector<std::string> found = store.List(keys::kPins);
  std::vector<Pin> pins(found.size());
  ParallelFor(found.size(), kObjectsAtOnce, [&](size_t i) {
    const auto object = store.GetIfExists(found[i], {.revalidate = true});
    if (!object) return;
    const LayerRef digest(Digest::Parse("sha256:" + found[i].substr(std::strlen(keys::kPins))));
    try {
      pins[i] = DecodeSealed<Pin>(*object);
    } catch (const Error& error) {
      if (!error.IsLoss()) throw error.Within(found[i]);
    }
    if (pins[i].name.digest() != digest.digest()) pins[i] = {digest};
  });
  std::erase_if(pins, [](const Pin& pin) { return !pin.name.digest(); });
  std::ranges::sort(pins, {}, [](const Pin& pin) { return pin.name.ToString(); });
  return pins;
}

}  // namespace dsec
