// How two composed trees differ. This reads no pack.
#pragma once

#include <string>
#include <vector>

#include "layerstore/read/stored_layer.h"

namespace dsec {

struct TreeDiff {
  enum class Change { kAdded, kRemoved, kChanged };

  struct Entry {
    std::string path;  // Absolute.
    Change change = Change::kChanged;
    // For kChanged: "type" alone, or some of "content", "target", "device", "mode", "owner",
    // "time", "xattrs" and "links".
    std::vector<std::string> aspects;
  };

  std::vector<Entry> entries;  // Sorted by path.
  // The chunks of the newer tree's files that no layer of the older one has, each counted once.
  uint64_t new_bytes = 0;
  uint64_t new_stored_bytes = 0;
};

TreeDiff DiffTrees(const StoredTree& older, const StoredTree& newer);

}  // namespace dsec
