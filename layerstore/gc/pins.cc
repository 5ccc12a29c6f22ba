#include "layerstore/gc/pins.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "base/thread_pool.h"
#include "layerstore/format/keys.h"
#include "layerstore/format/sha256.h"
#include "layerstore/publish/publish.h"

namespace dsec {
namespace {

// A pin is stored as one object for each of its names. This is the object in format 1.
struct PinPart {
  static constexpr ObjectType kType{"pn", "pin"};
  LayerRef name;
  int64_t time = 0;
  static void Fields(auto& self, auto& visit) { visit(self.name, self.time); }
};

// The object of a pin that has an id. It lists all the names of the pin.
struct ListedPinPart {
  static constexpr ObjectType kType{"pn", "pin", 2};
  std::vector<LayerRef> names;
  int64_t time = 0;
  static void Fields(auto& self, auto& visit) { visit(self.names, self.time); }
};

std::string IdOf(const std::vector<LayerRef>& names) {
  return Sha256(EncodeFields(names)).Hex().substr(0, 32);
}

// Returns a pin without names if the object has just been removed.
Pin ReadPart(ObjectStore& store, const std::string& key) {
  const auto object = store.GetIfExists(key, {.revalidate = true});
  if (!object) return {};
  const std::string last = key.substr(std::strlen(keys::kPins));
  const size_t dot = last.find('.');
  const Digest digest = Digest::Parse("sha256:" + last.substr(0, dot));
  const std::string id = dot == std::string::npos ? "" : last.substr(dot + 1);
  try {
    if (id.empty()) {
      const auto part = DecodeSealed<PinPart>(*object);
      if (part.name.digest() == digest) return {{part.name}, part.time};
    } else {
      const auto part = DecodeSealed<ListedPinPart>(*object);
      if (IdOf(part.names) == id && std::ranges::count(part.names, digest, &LayerRef::digest) > 0) {
        return {part.names, part.time, id};
      }
    }
  } catch (const Error& error) {
    if (!error.IsLoss()) throw error.Within(key);
  }
  return {{LayerRef(digest)}, 0, id};
}

bool IsMeantBy(const LayerRef& pinned, const LayerRef& written) {
  return (!written.digest() || written.digest() == pinned.digest()) &&
         (written.version().empty() || written.Label() == pinned.Label());
}

}  // namespace

std::string LabelOf(const std::vector<LayerRef>& names) {
  std::vector<std::string> labels(names.size());
  std::ranges::transform(names, labels.begin(), &LayerRef::Label);
  return Join(labels, ",");
}

Pin AddPin(ObjectStore& store, const std::vector<Ref>& targets) {
  ListedPinPart part{.time = UnixSeconds()};
  for (const Ref& target : targets) part.names.push_back(target.name);
  const std::string id = IdOf(part.names);
  // Check all the targets before writing anything, so that a missing one leaves no partial pin.
  for (const Ref& target : std::span(targets).subspan(1)) SecureTarget(store, target);
  for (const Ref& target : targets) {
    SecureTarget(store, target);
    store.Put(keys::Pin(target.target(), id), EncodeSealed(part));
  }
  return {part.names, part.time, id};
}

bool HasPin(ObjectStore& store, const LayerRef& name) {
  return store.Size(keys::Pin(*name.digest(), IdOf({name}))).has_value();
}

void RemovePin(ObjectStore& store, const Pin& pin) {
  for (const LayerRef& name : pin.names) WriteTombstone(store, name, std::nullopt);
  for (const LayerRef& name : pin.names) store.Delete(keys::Pin(*name.digest(), pin.id));
}

std::vector<Pin> ReadPins(ObjectStore& store) {
  const std::vector<std::string> found = store.List(keys::kPins);
  std::vector<Pin> pins(found.size());
  ParallelFor(found.size(), kObjectsAtOnce, [&](size_t i) { pins[i] = ReadPart(store, found[i]); });
  std::erase_if(pins, [](const Pin& pin) { return pin.names.empty(); });
  const auto identity = [](const Pin& pin) {
    return std::tuple(LabelOf(pin.names), EncodeFields(pin.names), pin.id);
  };
  std::ranges::sort(pins, {}, identity);
  pins.erase(std::ranges::unique(pins, {}, identity).begin(), pins.end());
  return pins;
}

std::vector<Pin> FindPins(const std::vector<Pin>& pins, const std::vector<LayerRef>& names) {
  std::vector<Pin> found;
  std::ranges::copy_if(pins, std::back_inserter(found), [&](const Pin& pin) {
    return std::ranges::equal(pin.names, names, IsMeantBy);
  });
  const std::string label = LabelOf(names);
  if (found.empty()) Fail("{} is not pinned; list the pins with `mkdsec-layer pin`", label);
  const auto has_other_label = [&](const Pin& pin) { return LabelOf(pin.names) != label; };
  if (!std::ranges::all_of(found, has_other_label)) std::erase_if(found, has_other_label);
  if (LabelOf(found.front().names) != LabelOf(found.back().names)) {
    Fail("{} is pinned as {} and as {}; give the name of the one to remove", label,
         LabelOf(found.front().names), LabelOf(found.back().names));
  }
  return found;
}

}  // namespace dsec
