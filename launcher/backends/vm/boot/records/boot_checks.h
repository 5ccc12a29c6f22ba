// The checks that `dsec doctor` makes for VMs.
#pragma once

#include <vector>

#include "base/fd.h"
#include "fs/client/node_checks.h"

namespace dsec {

// Looks for QEMU and the guest kernel. Containers need neither, so a missing one is only a warning.
std::vector<Finding> CheckVmBoot(const Path& guest_directory);

// Throws unless VMs can run on this kind of processor.
void RequireVmArchitecture();

}  // namespace dsec
