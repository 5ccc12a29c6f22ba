// What the snapshotter knows of one of a container engine's snapshots.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "layerstore/core/codec.h"

namespace dsec {

// When an engine pulls a layer, it puts the layer's chain ID in this label.
constexpr const char* kChainLabel = "containerd.io/snapshot.ref";

using Labels = std::map<std::string, std::string>;

struct Snapshot {
  static constexpr ObjectType kType{"sn", "record of a snapshot"};
  // The numbers are containerd's.
  static constexpr int kView = 1;
  static constexpr int kActive = 2;
  static constexpr int kCommitted = 3;

  uint64_t id = 0;  // Names its directory, and stays when a commit changes `name`.
  std::string name;
  std::string parent;
  int kind = kActive;
  int64_t created = 0;  // Unix milliseconds.
  int64_t updated = 0;
  Labels labels;
  // For a lazy snapshot, the layers that show its whole tree, including what its parents have.
  std::vector<LayerRef> layers;
  // Whether the engine made it to unpack a layer into, and not to run a container.
  bool is_for_unpacking = false;

  bool is_lazy() const { return !layers.empty(); }

  static void Fields(auto& self, auto& visit) {
    visit(self.id, self.name, self.parent, self.kind, self.created, self.updated, self.labels,
          self.layers, self.is_for_unpacking);
  }
};

}  // namespace dsec
