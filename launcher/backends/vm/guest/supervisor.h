// The supervisor, which is a guest's pid 1.
#pragma once

namespace dsec::guest {

// Handles the requests in protocol.h, and forwards the agent's stream. If anything fails, it prints
// the reason on the console and ends the VM.
[[noreturn]] void RunSupervisor() noexcept;

}  // namespace dsec::guest
