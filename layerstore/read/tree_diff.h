// Compares two merged trees. Only metadata and chunk lists are read, and no file content.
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
  // The size of the chunks in the newer tree's files that no layer of the older tree has. Each
  // chunk counts once.
  uint64_t new_bytes = 0;
  uint64_t new_stored_bytes = 0;
};

TreeDiff DiffTrees(const StoredTree& older, const StoredTree& newer);

}  // namespace dsec
