#pragma once

#include <cstdint>
#include <vector>

#include "launcher/limits/limits.h"

namespace dsec {

// All that a guest can see of its machine. A saved VM is restored only on the same, and VMs share a
// template if they have the same.
struct Hardware {
  bool kvm = false;
  // If not, it boots from a qcow2 disk, on devices that any system has drivers for.
  bool has_agent = true;
  bool dax = false;  // Whether layers are memory, or disks.
  bool reclaims = false;
  unsigned cores = 0;
  uint64_t ram_bytes = 0;
  std::vector<uint64_t> layer_bytes;  // Of each slot for a layer, largest first.

  // Sets the last three, rounded up so that there are few templates.
  void Fit(const Limits& limits, std::vector<uint64_t> layers);
  // The largest output limit that its agent has memory for.
  uint64_t MostOutputBytes() const;

  static void Fields(auto& self, auto& visit) {
    visit(self.kvm, self.has_agent, self.dax, self.reclaims, self.cores, self.ram_bytes,
          self.layer_bytes);
  }
};

}  // namespace dsec
