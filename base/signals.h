// Keeping signals away from helper threads, and reading them from a descriptor.
#pragma once

#include <sys/signalfd.h>

#include <csignal>
#include <initializer_list>

#include "base/cleanup.h"
#include "base/error.h"
#include "base/fd.h"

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

// Blocks `signals` in this thread and in those that it starts later. Returns a descriptor that
// reports them.
inline Fd CatchSignals(std::initializer_list<int> signals) {
  sigset_t caught;
  sigemptyset(&caught);
  for (const int signal : signals) sigaddset(&caught, signal);
  pthread_sigmask(SIG_BLOCK, &caught, nullptr);
  return Fd(Check(signalfd(-1, &caught, SFD_CLOEXEC), "cannot wait for signals"));
}

}  // namespace dsec
