#pragma once

#include <functional>

namespace dsec {

// Runs `work` in a process of its own, and waits for it. For whatever touches a mount that this
// very process serves: a thread that waited for such an answer could not be killed, and would keep
// a dead worker from ever being replaced. `work` shares our memory but none of our descriptors, and
// may make nothing but system calls.
void RunInChildProcess(std::function<void()> work);

}  // namespace dsec
