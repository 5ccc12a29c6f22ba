// The wrapper that confines QEMU further inside its container.
#pragma once

#include <string>
#include <vector>

namespace dsec::qemu {

// Implements `dsec-agent jail FILE_LIMIT TEMPLATE PROGRAM...`. The program runs with no
// capabilities, and cannot write past FILE_LIMIT bytes in any file. TEMPLATE is a template's memory
// file, or is empty.
[[noreturn]] void RunJailed(const std::vector<std::string>& arguments);

}  // namespace dsec::qemu
