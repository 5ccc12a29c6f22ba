#pragma once

#include <string>
#include <vector>

namespace dsec {

// Becomes dsec-server, which is a program of its own so that this one stays quick to start.
[[noreturn]] void HandOverToServer(std::vector<std::string> arguments);

}  // namespace dsec
