// The unit in which admission, quotas and placement count load.
#pragma once

#include <cstdint>

namespace dsec {

// A number of sandboxes and the sum of their memory limits, either as an amount or as a bound.
struct NodeLoad {
  uint64_t sandboxes = 0;
  uint64_t memory_bytes = 0;

  NodeLoad operator+(NodeLoad more) const {
    return {sandboxes + more.sandboxes, memory_bytes + more.memory_bytes};
  }
  NodeLoad operator-(NodeLoad less) const {
    return {sandboxes - less.sandboxes, memory_bytes - less.memory_bytes};
  }
  bool FitsIn(NodeLoad bound) const {
    return sandboxes <= bound.sandboxes && memory_bytes <= bound.memory_bytes;
  }
  bool operator==(const NodeLoad&) const = default;
};

}  // namespace dsec
