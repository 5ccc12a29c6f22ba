// Pins protect content from garbage collection, even after its names are moved or removed. Pins are
// independent: removing one does not affect another pin of the same content.
#pragma once

#include <string>
#include <vector>

#include "layerstore/read/refs.h"

namespace dsec {

struct Pin {
  std::vector<LayerRef> names;  // The parts of the pinned ENV, with the digests that they had then.
  int64_t time = 0;
  std::string id;  // Part of the keys of the pin's objects.
};

// Pinning the same names and content again changes nothing.
Pin AddPin(ObjectStore& store, const std::vector<Ref>& targets);
bool HasPin(ObjectStore& store, const LayerRef& name);

// Writes tombstones, so the content's grace period starts now.
void RemovePin(ObjectStore& store, const Pin& pin);

// A damaged pin still protects its content, because the digest is in its key. Only its names are
// lost.
std::vector<Pin> ReadPins(ObjectStore& store);

// Returns the pins that a user means by `names`, which are either the names that were pinned or
// their digests. Throws if no pin matches, or if digests alone match several.
std::vector<Pin> FindPins(const std::vector<Pin>& pins, const std::vector<LayerRef>& names);

// Formats `names` as the user wrote them.
std::string LabelOf(const std::vector<LayerRef>& names);

}  // namespace dsec
