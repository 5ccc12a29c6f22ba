// Finds QEMU's programs, and builds the command line for a VM.
#pragma once

#include "launcher/backends/vm/qemu/qemu.h"

namespace dsec::qemu {

// Finds one of QEMU's programs, which must be under /usr. `package` is the Debian package to
// suggest if it is missing.
Path FindProgram(const std::string& name, std::string_view package);
Path FindEmulator();

std::vector<std::string> CommandFor(const VmParts& parts);

}  // namespace dsec::qemu
