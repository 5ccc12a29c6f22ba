#pragma once

#include <string>
#include <vector>

#include "layerstore/records/gc_protocol.h"

namespace dsec {

// What a program will mount again, such as the layers of a paused VM. It writes this to a file in
// NodeRoot::holds(), and the daemon keeps all of it from garbage collection as if it were mounted.
struct Hold {
  static constexpr ObjectType kType{"ho", "record of what is held"};

  std::vector<std::string> stores;  // Addresses.
  std::vector<StoreLease::Use> uses;

  static void Fields(auto& self, auto& visit) { visit(self.stores, self.uses); }
};

}  // namespace dsec
