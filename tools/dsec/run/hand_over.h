#pragma once

#include <string>
#include <vector>

namespace dsec {

// Replaces this process with another of our programs, which lies beside this one.
[[noreturn]] void HandOverTo(const char* program, std::vector<std::string> arguments);

}  // namespace dsec
