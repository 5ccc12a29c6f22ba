// Lets a long-running command clean up after Ctrl-C.
#pragma once

#include <functional>

namespace dsec {

// Runs `work`. While it runs, SIGINT, SIGTERM and SIGHUP only make CheckInterrupt() throw. After
// `work` has unwound, the signal ends the program. A second signal ends the program at once.
void RunInterruptibly(const std::function<void()>& work);

// Throws if a signal has arrived. It is cheap enough to call for every file.
void CheckInterrupt();

}  // namespace dsec
