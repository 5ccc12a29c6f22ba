// Pins keep content from garbage collection, whatever becomes of its names. Each pin stands alone:
// removing one takes nothing from another that has the same content.
#pragma once

#include <string>
#include <vector>

#include "layerstore/read/refs.h"

namespace dsec {

struct Pin {
  std::vector<LayerRef> names;  // Of the ENV that was pinned, each with its digest of that time.
  int64_t time = 0;
  std::string id;  // In its keys.
};

// Pinning the same names and content again changes nothing.
Pin AddPin(ObjectStore& store, const std::vector<Ref>& targets);
bool HasPin(ObjectStore& store, const LayerRef& name);

// Leaves tombstones.
void RemovePin(ObjectStore& store, const Pin& pin);

// A damaged one has lost only its names, since its keys say what it holds.
std::vector<Pin> ReadPins(ObjectStore& store);

// Those that a user means by `names`: the names that a pin was made under, or its digests. Throws
// if there is none, or if digests alone fit several.
std::vector<Pin> FindPins(const std::vector<Pin>& pins, const std::vector<LayerRef>& names);

// As the user wrote it.
std::string LabelOf(const std::vector<LayerRef>& names);

}  // namespace dsec
