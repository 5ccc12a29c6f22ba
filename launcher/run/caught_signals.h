#pragma once

#include <sys/signalfd.h>
#include <unistd.h>

#include <csignal>
#include <optional>

#include "base/error.h"
#include "base/fd.h"

namespace dsec {

// While it lives, the signals that are meant for the command arrive on a descriptor. Threads that
// start meanwhile never take them.
class CaughtSignals {
 public:
  CaughtSignals() {
    sigset_t caught;
    sigemptyset(&caught);
    for (const int signal : {SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGWINCH}) {
      sigaddset(&caught, signal);
    }
    struct sigaction on_hangup{};
    sigaction(SIGHUP, nullptr, &on_hangup);
    const bool under_nohup = on_hangup.sa_handler == SIG_IGN;
    if (!under_nohup) sigaddset(&caught, SIGHUP);
    fd_.Reset(Check(signalfd(-1, &caught, SFD_CLOEXEC | SFD_NONBLOCK), "cannot catch signals"));
    pthread_sigmask(SIG_BLOCK, &caught, &before_);
  }
  ~CaughtSignals() {
    // Those that came too late for the command must not replace its status.
    while (Next()) {
    }
    pthread_sigmask(SIG_SETMASK, &before_, nullptr);
  }

  int fd() const { return fd_.get(); }

  std::optional<signalfd_siginfo> Next() const {
    signalfd_siginfo signal{};
    if (read(fd_.get(), &signal, sizeof signal) != sizeof signal) return std::nullopt;
    return signal;
  }

 private:
  Fd fd_;
  sigset_t before_{};
};

}  // namespace dsec
