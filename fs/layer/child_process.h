// Lets the worker access its own mounts without the risk of a deadlock.
#pragma once

#include <functional>

namespace dsec {

// Runs `work` in a child process, and waits for it. Use this for any access to a mount that this
// process serves. A thread that waits for its own process to answer cannot be killed, so a dead
// worker could never be replaced. `work` shares our memory but not our descriptors, and may only
// make system calls.
void RunInChildProcess(std::function<void()> work);

}  // namespace dsec
