// Pins keep content from garbage collection, whatever becomes of its names.
#pragma once

#include <vector>

#include "layerstore/refs.h"

namespace dsec {

struct Pin {
  static constexpr ObjectType kType{"pn", "pin"};

  LayerRef name;  // Pinned, as it was known then.
  int64_t time = 0;

  static void Fields(auto& self, auto& visit) { visit(self.name, self.time); }
};

// Content has one pin at most, so pinning it again changes nothing.
void AddPin(ObjectStore& store, const Ref& target);
// Leaves a tombstone.
void RemovePin(ObjectStore& store, const Pin& pin);
// A damaged one has lost only its name, since its key says what it holds.
std::vector<Pin> ReadPins(ObjectStore& store);

}  // namespace dsec
