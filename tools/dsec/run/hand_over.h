// Passes control from one DSec program to another.
#pragma once

#include <string>
#include <vector>

namespace dsec {

// Replaces this process with another DSec program from the same directory as this one.
[[noreturn]] void HandOverTo(const char* program, std::vector<std::string> arguments);

}  // namespace dsec
