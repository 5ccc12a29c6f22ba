// Pid 1 of a container for one command. It builds the container from inside, starts the command,
// passes our signals on and reaps orphans. It runs nothing from the image itself, and nothing
// inside can signal it, trace it or open what it holds.
#pragma once

namespace dsec {

// Call it in a new user and pid namespace. `control`, which is above 2, speaks protocol.h. Exits
// with the command's status, or as soon as `control` closes.
[[noreturn]] void RunInit(int control) noexcept;

}  // namespace dsec
