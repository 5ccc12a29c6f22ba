#include "launcher/run/foreground.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <thread>

#include "base/notice.h"
#include "launcher/run/caught_signals.h"
#include "launcher/run/terminal.h"

namespace dsec {
namespace {

// If our output is blocked for this long after a signal that asks us to end, we exit.
constexpr Duration kSignalPatience{2000};
// How long a command may keep writing after SIGPIPE before we kill it. Its writes still succeed, so
// it has no other way to learn that nobody is reading.
constexpr Duration kBrokenPipeGrace{1000};

bool AsksToEnd(int signal) {
  return signal == SIGHUP || signal == SIGINT || signal == SIGQUIT || signal == SIGTERM;
}

// Returns false if a stop is requested first, or if the time runs out.
bool AwaitReadable(int fd, const std::stop_token& stop, Duration limit = Duration(-1)) {
  const Fd stopped(Check(eventfd(0, EFD_CLOEXEC), "cannot wait for input"));
  const std::stop_callback wake(stop, [&] { eventfd_write(stopped.get(), 1); });
  pollfd watched[] = {{.fd = stopped.get(), .events = POLLIN}, {.fd = fd, .events = POLLIN}};
  Check(TEMP_FAILURE_RETRY(poll(watched, 2, static_cast<int>(limit.count()))),
        "cannot wait for input");
  return watched[0].revents == 0 && watched[1].revents != 0;
}

// Returns 0, or the errno. Other programs share our descriptors, and may have made them
// non-blocking.
int WriteOut(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = write(fd, bytes.data(), bytes.size());
    if (count >= 0) {
      bytes.remove_prefix(count);
    } else if (errno == EAGAIN || errno == EINTR) {
      pollfd writable{fd, POLLOUT};
      poll(&writable, 1, -1);
    } else {
      return errno;
    }
  }
  return 0;
}

class Foreground {
 public:
  Foreground(RunningCommand& command, const ForegroundOptions& options)
      : command_(command), terminal_(options.terminal) {
    if (terminal_ && options.forward_input && isatty(STDIN_FILENO) != 0) mode_ = EnterRawMode();
    signaller_ = std::jthread(
        [this](const std::stop_token& stop) { BestEffort([&] { ForwardSignals(stop); }); });
    if (!options.forward_input) return;
    feeder_ = std::jthread([this](const std::stop_token& stop) { Feed(stop); });
  }

  Outcome Finish() {
    while (const std::optional<RunningCommand::Output> output = command_.NextOutput())
      Show(*output);
    feeder_ = {};
    if (input_error_) std::rethrow_exception(input_error_);
    if (output_error_ != 0) throw SystemError(output_error_, "cannot write the command's output");
    return command_.outcome();
  }

 private:
  void Show(const RunningCommand::Output& output) {
    ++write_edges_;
    const int error = WriteOut(output.is_error ? STDERR_FILENO : STDOUT_FILENO, output.bytes);
    ++write_edges_;
    if (error == 0) return;
    if (error != EPIPE) output_error_ = error;
    if (!broken_since_) {
      broken_since_ = Clock::now();
      command_.Signal(terminal_ ? SIGHUP : SIGPIPE, /*whole_group=*/true);
    } else if (Clock::now() - *broken_since_ > kBrokenPipeGrace) {
      command_.Signal(SIGKILL, /*whole_group=*/true);
    }
  }

  void ForwardSignals(const std::stop_token& stop) {
    while (AwaitReadable(signals_.fd(), stop)) {
      const std::optional<signalfd_siginfo> caught = signals_.Next();
      if (!caught) continue;
      const auto signal = static_cast<int>(caught->ssi_signo);
      // A key such as Ctrl-C must reach the whole process group, because a shell that gets the
      // signal waits for its child to get it too.
      const bool from_terminal = caught->ssi_code == SI_KERNEL;
      if (signal == SIGWINCH && terminal_) {
        BestEffort([this] { command_.Resize(OwnWindowSize()); });
      } else if (!BestEffort([&] { command_.Signal(signal, from_terminal); }) &&
                 signal != SIGWINCH && !stop.stop_requested()) {
        mode_ = {};
        Warn("cannot pass the signal on, so the command may still be running");
        _exit(128 + signal);
      } else if (AsksToEnd(signal) && ReaderStalls(stop)) {
        mode_ = {};
        _exit(128 + signal);
      }
    }
  }

  // Whether a write of our output is stuck. While it is, we cannot learn that the command has
  // ended.
  bool ReaderStalls(const std::stop_token& stop) const {
    // Stop checking when another signal arrives, so that it is forwarded without delay.
    for (uint64_t before = write_edges_;
         !AwaitReadable(signals_.fd(), stop, kSignalPatience) && !stop.stop_requested();) {
      const uint64_t now = write_edges_;
      if (std::exchange(before, now) == now && now % 2 == 1) return true;
    }
    return false;
  }

  void Feed(const std::stop_token& stop) {
    try {
      ForwardInput(stop);
    } catch (const std::exception&) {
      if (stop.stop_requested()) return;
      // Kill the command, so that it neither waits for ever nor mistakes partial input for all of
      // it.
      input_error_ = std::current_exception();
      BestEffort([this] { command_.Signal(SIGKILL, /*whole_group=*/true); });
    }
  }

  void ForwardInput(const std::stop_token& stop) {
    std::string block(256 * kKiB, '\0');
    for (uint64_t offset = 0; AwaitReadable(STDIN_FILENO, stop);) {
      const ssize_t count = read(STDIN_FILENO, block.data(), block.size());
      if (count < 0 && (errno == EAGAIN || errno == EINTR)) continue;
      // A terminal reports its end as EIO.
      if (count < 0 && errno != EIO) FailErrno("cannot read standard input");
      const std::string_view part(block.data(), std::max<ssize_t>(count, 0));
      if (!command_.WriteInput(offset, part, stop) || part.empty()) return;
      offset += part.size();
    }
  }

  RunningCommand& command_;
  const bool terminal_;
  const CaughtSignals signals_;
  Cleanup mode_;
  std::atomic<uint64_t> write_edges_ = 0;  // Odd during a write of output.
  std::optional<Clock::time_point> broken_since_;
  int output_error_ = 0;
  std::exception_ptr input_error_;
  std::jthread signaller_;
  std::jthread feeder_;
};

}  // namespace

StreamLayout ForegroundOptions::ChooseStreamLayout() const {
  if (terminal) return StreamLayout::kTerminal;
  struct stat output{};
  struct stat errors{};
  const bool same = fstat(STDOUT_FILENO, &output) == 0 && fstat(STDERR_FILENO, &errors) == 0 &&
                    output.st_dev == errors.st_dev && output.st_ino == errors.st_ino;
  return same ? StreamLayout::kMerged : StreamLayout::kSeparate;
}

Outcome RunInForeground(RunningCommand& command, const ForegroundOptions& options) {
  std::signal(SIGPIPE, SIG_IGN);
  return Foreground(command, options).Finish();
}

}  // namespace dsec
