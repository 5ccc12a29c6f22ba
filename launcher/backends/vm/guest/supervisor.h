#pragma once

namespace dsec::guest {

// A guest's pid 1. It carries out the orders of protocol.h, and passes the agent's stream on. When
// anything fails, it says why on the console, and ends the VM.
[[noreturn]] void RunSupervisor() noexcept;

}  // namespace dsec::guest
