#pragma once

namespace dsec {

// Pid 1 of one of the server's containers: it builds the container from inside, and then is its
// agent. It is called as RunInit() is.
[[noreturn]] void RunAgentInit(int control) noexcept;

}  // namespace dsec
