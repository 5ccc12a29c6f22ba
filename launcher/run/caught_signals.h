// Catches the signals that should be forwarded to a foreground command.
#pragma once

#include <sys/signalfd.h>
#include <unistd.h>

#include <csignal>
#include <optional>

#include "base/error.h"
#include "base/fd.h"

namespace dsec {

// While this object lives, the signals that are meant for the command are blocked, and can be read
// from fd(). Threads that start meanwhile inherit the mask, so they never receive them.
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
    // Discard pending signals. They came too late for the command, and must not replace its status.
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
