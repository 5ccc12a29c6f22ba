#include "launcher/run/foreground.h"

#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <csignal>
#include <memory>

#include "base/cleanup.h"
#include "base/error.h"
#include "launcher/run/caught_signals.h"
#include "launcher/run/stream_copy.h"
#include "launcher/run/terminal.h"

namespace dsec {
namespace {

int MillisecondsLeft(Clock::time_point start, std::optional<Duration> timeout) {
  if (!timeout) return -1;
  const Duration left = *timeout - std::chrono::floor<Duration>(Clock::now() - start);
  return static_cast<int>(std::clamp<Duration::rep>(left.count(), 0, INT_MAX));
}

// Passes signals on until the container ends. Returns false if the time runs out first.
bool Supervise(const OneShotContainer& container, const CaughtSignals& signals, const Fd& terminal,
               std::optional<Duration> timeout) {
  const Clock::time_point start = Clock::now();
  while (true) {
    pollfd watched[] = {{.fd = container.ended_fd(), .events = POLLIN},
                        {.fd = signals.fd(), .events = POLLIN}};
    Check(TEMP_FAILURE_RETRY(poll(watched, 2, MillisecondsLeft(start, timeout))),
          "cannot wait for the sandbox");
    if (watched[0].revents != 0) return true;
    if (MillisecondsLeft(start, timeout) == 0) return false;
    while (const auto signal = signals.Next()) {
      if (signal->ssi_signo == SIGWINCH && terminal) {
        CopyWindowSize(terminal.get());
      } else {
        // A key such as ^C is meant for the whole job, and a shell waits for its child to take it.
        const bool from_terminal = signal->ssi_code == SI_KERNEL;
        container.Signal(static_cast<int>(signal->ssi_signo), /*whole_group=*/from_terminal);
      }
    }
  }
}

}  // namespace

StreamLayout ChooseStreamLayout(bool terminal) {
  if (terminal) return StreamLayout::kTerminal;
  struct stat output{};
  struct stat errors{};
  const bool same = fstat(STDOUT_FILENO, &output) == 0 && fstat(STDERR_FILENO, &errors) == 0 &&
                    output.st_dev == errors.st_dev && output.st_ino == errors.st_ino;
  return same ? StreamLayout::kMerged : StreamLayout::kSeparate;
}

Outcome RunInForeground(OneShotContainer& container, CommandStreams streams,
                        std::optional<Duration> timeout) {
  std::optional<CaughtSignals> signals(std::in_place);
  Fd terminal;
  if (isatty(streams.output.get()) != 0) {
    terminal = Duplicate(streams.output.get());
    CopyWindowSize(terminal.get());
  }
  const bool raw = terminal && streams.input && isatty(STDIN_FILENO) != 0;
  const Cleanup restore_mode = raw ? EnterRawMode() : Cleanup();
  container.Start();

  const auto hang_up = [&] { container.Signal(SIGHUP, /*whole_group=*/true); };
  std::unique_ptr<StreamCopy> input;
  if (streams.input) input = StreamCopy::Input(STDIN_FILENO, std::move(streams.input));
  const auto output = StreamCopy::Output(std::move(streams.output), STDOUT_FILENO, hang_up);
  std::unique_ptr<StreamCopy> errors;
  if (streams.errors)
    errors = StreamCopy::Output(std::move(streams.errors), STDERR_FILENO, hang_up);

  const bool in_time = Supervise(container, *signals, terminal, timeout);
  if (!in_time) container.Kill();
  Outcome outcome = container.Wait();
  if (!in_time) {
    outcome = {kStatusTimedOut, fmt::format("the command was killed after its timeout of {:g} s",
                                            std::chrono::duration<double>(*timeout).count())};
  }

  input.reset();
  // A reader who stalls can hold up the rest for ever, so signals must be able to end us again.
  // In raw mode they stay caught, or the terminal would be left that way.
  if (!raw) signals.reset();
  output->Finish();
  if (errors) errors->Finish();
  return outcome;
}

}  // namespace dsec
