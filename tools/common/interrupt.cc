#include "tools/common/interrupt.h"

#include <atomic>
#include <csignal>

#include "base/cleanup.h"
#include "base/error.h"

namespace dsec {
namespace {

constexpr int kSignals[] = {SIGINT, SIGTERM, SIGHUP};

std::atomic<int> received = 0;

// A signal that was ignored when the program started, as under nohup, stays ignored.
void SetHandler(void (*handler)(int)) {
  for (const int signal : kSignals) {
    struct sigaction action{};
    sigaction(signal, nullptr, &action);
    if (action.sa_handler == SIG_IGN) continue;
    action.sa_handler = handler;
    action.sa_flags = SA_RESETHAND;
    sigaction(signal, &action, nullptr);
  }
}

}  // namespace

void RunInterruptibly(const std::function<void()>& work) {
  SetHandler([](int signal) { received = signal; });
  // Die from the signal rather than exit, because only that also stops a loop in the calling shell.
  const Cleanup pass_on([] {
    SetHandler(SIG_DFL);
    if (received != 0) std::raise(received);
  });
  work();
}

void CheckInterrupt() {
  if (received != 0) Fail("interrupted");
}

}  // namespace dsec
