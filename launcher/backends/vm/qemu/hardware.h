// The virtual hardware of a VM.
#pragma once

#include <cstdint>
#include <vector>

#include <string>
#include "launcher/limits/limits.h"

namespace dsec {

// Describes everything that a guest can see of its machine. A saved VM can be restored only on
// equal hardware, and VMs with equal hardware share a template.
struct Hardware {
  bool kvm = false;
  // A VM without an agent boots from a qcow2 disk, on devices that any system has drivers for.
  bool has_agent = true;
  bool dax = false;  // Whether layers are mapped as memory, or else attached as disks.
  bool reclaims = false;
  unsigned cores = 0;
  uint64_t ram_bytes = 0;
  std::vector<uint64_t> layer_bytes;  // The size of each layer slot, largest first.
  // QEMU's name for one version of its machine. Fields() leaves it out.
  std::string machine;

  // Sets `cores`, `ram_bytes` and `layer_bytes`, rounded up so that few templates are needed.
  void Fit(const Limits& limits, std::vector<uint64_t> layers);
  // Returns the largest output limit for which the guest's agent has enough memory.
  uint64_t MaxOutputBytes() const;

  static void Fields(auto& self, auto& visit) {
    visit(self.kvm, self.has_agent, self.dax, self.reclaims, self.cores, self.ram_bytes,
          self.layer_bytes);
  }
};

}  // namespace dsec
