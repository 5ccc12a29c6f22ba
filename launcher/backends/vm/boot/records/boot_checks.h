#pragma once

#include <vector>

#include "base/fd.h"
#include "fs/client/node_checks.h"

namespace dsec {

// Looks for QEMU and the guest kernel. Containers need neither, so the worst is a warning.
std::vector<Finding> CheckVmBoot(const Path& guest_directory);

}  // namespace dsec
