// Protects layers from garbage collection while they are not mounted.
#pragma once

#include <string>
#include <vector>

#include "base/fd.h"
#include "layerstore/records/gc_protocol.h"

namespace dsec {

// The layers that a program will mount again, such as those of a paused VM. The program writes this
// record to a file in NodeRoot::holds(), and the daemon then treats the layers as in use.
struct Hold {
  static constexpr ObjectType kType{"ho", "record of what is held"};

  std::vector<std::string> stores;  // Store addresses.
  std::vector<StoreLease::Use> uses;

  static void Fields(auto& self, auto& visit) { visit(self.stores, self.uses); }
};

// Returns the holds in `directory` that can be read.
std::vector<Hold> ReadHolds(const Path& directory);

}  // namespace dsec
