#pragma once

#include <string>
#include <vector>

namespace dsec::qemu {

// `dsec-agent jail FILE_LIMIT TEMPLATE PROGRAM...`, in QEMU's container. It runs the program with
// no capability, unable to write past FILE_LIMIT bytes in any file. TEMPLATE may be empty.
[[noreturn]] void RunJailed(const std::vector<std::string>& arguments);

}  // namespace dsec::qemu
