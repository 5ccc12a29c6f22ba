// Keeping signals away from helper threads.
#pragma once

#include <csignal>

#include "base/cleanup.h"

namespace dsec {

// Blocks every signal in this thread until the result is destroyed. A thread that is started
// meanwhile inherits that, so it never takes a signal that is meant for the program.
[[nodiscard]] inline Cleanup BlockSignals() {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, &before);
  return Cleanup([before] { pthread_sigmask(SIG_SETMASK, &before, nullptr); });
}

}  // namespace dsec
