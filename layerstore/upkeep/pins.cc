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
    try {
      pins[i] = DecodeSealed<Pin>(*object);
      Decoder(*object, Pin::kType.name).Require(pins[i].name.digest().has_value());
    } catch (const Error& error) {
      if (!error.IsLoss()) throw error.Within(found[i]);
      Fail(error.kind(), "{}: {}; pin that digest again", found[i], error.what());
    }
  });
  std::erase_if(pins, [](const Pin& pin) { return !pin.name.digest(); });
  std::ranges::sort(pins, {}, [](const Pin& pin) { return pin.name.ToString(); });
  return pins;
}

}  // namespace dsec
