#pragma once

#include <string>

#include "launcher/backends/vm/boot/kernel.h"

namespace dsec {

// Reads the kernel in a .deb, or in the newest version of a package that apt knows, which may be a
// metapackage. Writes nowhere but in `scratch`, an empty directory, and runs nothing of the
// package.
Kernel ReadPackagedKernel(const std::string& source, const Path& scratch);

}  // namespace dsec
