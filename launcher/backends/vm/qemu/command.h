#pragma once

#include "launcher/backends/vm/qemu/qemu.h"

namespace dsec::qemu {

// A program of QEMU's, which must be under /usr. `package` is Debian's name for it.
Path FindProgram(const std::string& name, std::string_view package);
Path FindEmulator();

std::vector<std::string> CommandFor(const VmParts& parts);

}  // namespace dsec::qemu
