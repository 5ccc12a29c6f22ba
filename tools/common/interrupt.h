// Lets long work clean up after Ctrl-C.
#pragma once

#include <functional>

namespace dsec {

// Runs `work`, during which SIGINT, SIGTERM and SIGHUP only make CheckInterrupt() throw. Once
// `work` has unwound, the signal ends the program. A second signal ends it at once.
void RunInterruptibly(const std::function<void()>& work);

// Cheap enough to call for every file.
void CheckInterrupt();

}  // namespace dsec
