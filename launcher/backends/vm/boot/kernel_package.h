// Gets a guest kernel from a Debian package.
#pragma once

#include <string>

#include "launcher/backends/vm/boot/kernel.h"

namespace dsec {

// Reads the kernel in a .deb file, or in the newest version of an apt package, which may be a
// metapackage. It writes only in `scratch`, an empty directory, and runs none of the package's
// scripts.
Kernel ReadPackagedKernel(const std::string& source, const Path& scratch);

// Reads the cloud kernel of Debian's backports, which is new enough for DAX, from the Debian
// archive that this machine uses. If that cannot be had, it reads the distribution's own kernel.
Kernel ReadDefaultKernel(const Path& scratch);

}  // namespace dsec
