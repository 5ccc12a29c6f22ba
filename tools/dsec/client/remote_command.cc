#include "tools/dsec/client/remote_command.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <nlohmann/json.hpp>
#include <thread>

#include "launcher/http/socket.h"
#include "launcher/run/caught_signals.h"
#include "launcher/run/foreground.h"
#include "launcher/run/terminal.h"
#include "tools/dsec/client/event_stream.h"

namespace dsec {
namespace {

// How long a signal waits for the server, or for the reader of our output, before it ends us.
constexpr Duration kSignalPatience{2000};
constexpr Duration kSignalStall{10000};
// How long a command may write on after SIGPIPE. It has no other way to learn that nobody reads.
constexpr Duration kBrokenPipeGrace{1000};

bool AsksToEnd(int signal) {
  return signal == SIGHUP || signal == SIGINT || signal == SIGQUIT || signal == SIGTERM;
}

Json TerminalSize() {
  const winsize size = OwnWindowSize();
  return {{"rows", size.ws_row}, {"columns", size.ws_col}};
}

Json Describe(const RunRequest& request, const std::optional<std::string>& key) {
  const ProcessOptions& process = request.process;
  Json command = {{"key", key.value_or(NewKey())}};
  if (!process.arguments.empty()) command["command"] = process.arguments;
  if (!process.variables.empty()) command["env"] = process.variables;
  if (process.directory) command["workdir"] = *process.directory;
  if (process.user) command["user"] = *process.user;
  if (request.timeout) {
    command["timeout_seconds"] = std::chrono::duration<double>(*request.timeout).count();
  }
  if (request.forward_input) command["open_stdin"] = true;
  // A user's key must name the same request wherever our own streams lead the next time.
  if (request.terminal) command["terminal"] = key ? Json::object() : TerminalSize();
  if (!key && ChooseStreamLayout(request.terminal) == StreamLayout::kMerged)
    command["merge"] = true;
  return command;
}

// Returns false if a stop is asked for first, or the time runs out.
bool AwaitReadable(int fd, const std::stop_token& stop, Duration limit = Duration(-1)) {
  const Fd stopped(Check(eventfd(0, EFD_CLOEXEC), "cannot wait for input"));
  const std::stop_callback wake(stop, [&] { eventfd_write(stopped.get(), 1); });
  pollfd watched[] = {{.fd = stopped.get(), .events = POLLIN}, {.fd = fd, .events = POLLIN}};
  Check(TEMP_FAILURE_RETRY(poll(watched, 2, static_cast<int>(limit.count()))),
        "cannot wait for input");
  return watched[0].revents == 0 && watched[1].revents != 0;
}

// Returns 0, or the errno. Our descriptors are shared with other programs, and may not block.
int WriteOut(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = write(fd, bytes.data(), bytes.size());
    if (count >= 0) {
      bytes.remove_prefix(count);
    } else if (errno == EAGAIN || errno == EINTR) {
      http::AwaitEvents(fd, POLLOUT, std::nullopt);
    } else {
      return errno;
    }
  }
  return 0;
}

class Attachment {
 public:
  Attachment(Api& api, const std::string& id, const RunRequest& request,
             const std::optional<std::string>& key)
      : api_(api), terminal_(request.terminal), events_(api, id, Describe(request, key)) {
    if (terminal_ && key) Resize();
    if (terminal_ && request.forward_input && isatty(STDIN_FILENO) != 0) mode_ = EnterRawMode();
    signaller_ = std::jthread(
        [this](const std::stop_token& stop) { BestEffort([&] { ForwardSignals(stop); }); });
    if (!request.forward_input) return;
    feeder_ = std::jthread([this](const std::stop_token& stop) { Feed(stop); });
  }

  Outcome Finish() {
    while (const std::optional<EventStream::Piece> piece = events_.Next()) Show(*piece);
    feeder_ = {};
    if (input_error_) std::rethrow_exception(input_error_);
    if (output_error_ != 0) throw SystemError(output_error_, "cannot write the command's output");
    Outcome outcome{events_.exit_code(), events_.message()};
    if (omitted_ == 0) return outcome;
    if (!outcome.explanation.empty()) outcome.explanation += "; ";
    outcome.explanation +=
        fmt::format("{} of the output passed the sandbox's limit while nobody read it, and is lost",
                    FormatSize(omitted_));
    // Whoever reads us was promised every byte. A repeated command only promises its record.
    if (events_.was_cut() && outcome.status == 0) outcome.status = kStatusOurFailure;
    return outcome;
  }

 private:
  void Signal(int signal) {
    api_.Call("POST", events_.route() + "/signal", {{"signal", signal}},
              {.repeatable = false, .patience = kSignalPatience, .stall_timeout = kSignalStall});
  }

  void Resize() {
    BestEffort([this] {
      api_.Call("PUT", events_.route() + "/terminal", TerminalSize(),
                {.patience = kSignalPatience, .stall_timeout = kSignalStall});
    });
  }

  void Show(const EventStream::Piece& piece) {
    omitted_ += piece.omitted;
    ++write_edges_;
    const int error = WriteOut(piece.is_error ? STDERR_FILENO : STDOUT_FILENO, piece.bytes);
    ++write_edges_;
    if (error == 0) return;
    if (error != EPIPE) output_error_ = error;
    if (!broken_since_) {
      broken_since_ = Clock::now();
      Signal(terminal_ ? SIGHUP : SIGPIPE);
    } else if (Clock::now() - *broken_since_ > kBrokenPipeGrace) {
      Signal(SIGKILL);
    }
  }

  void ForwardSignals(const std::stop_token& stop) {
    while (AwaitReadable(signals_.fd(), stop)) {
      const std::optional<signalfd_siginfo> caught = signals_.Next();
      if (!caught) continue;
      const auto signal = static_cast<int>(caught->ssi_signo);
      if (signal == SIGWINCH) {
        if (terminal_) Resize();
      } else if (!BestEffort([&] { Signal(signal); }) && !stop.stop_requested()) {
        mode_ = {};
        Warn("cannot pass the signal on, so the command may still be running");
        _exit(128 + signal);
      } else if (AsksToEnd(signal) && ReaderStalls(stop)) {
        mode_ = {};
        _exit(128 + signal);
      }
    }
  }

  // While it does, we cannot learn that the command has ended.
  bool ReaderStalls(const std::stop_token& stop) const {
    // It gives way to the next signal, which should not wait.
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
      // It must neither wait for the rest for ever, nor take a part for the whole.
      input_error_ = std::current_exception();
      BestEffort([this] { Signal(SIGKILL); });
    }
  }

  void ForwardInput(const std::stop_token& stop) {
    std::string block(256 * kKiB, '\0');
    for (uint64_t offset = 0; AwaitReadable(STDIN_FILENO, stop);) {
      const ssize_t count = read(STDIN_FILENO, block.data(), block.size());
      if (count < 0 && (errno == EAGAIN || errno == EINTR)) continue;
      // A terminal's end is EIO.
      if (count < 0 && errno != EIO) FailErrno("cannot read standard input");
      const std::string_view part(block.data(), std::max<ssize_t>(count, 0));
      api_.Send({.method = "POST",
                 .target = fmt::format("{}/input?offset={}&close={}", events_.route(), offset,
                                       part.empty()),
                 .body = part},
                {.stop = stop});
      if (part.empty()) return;
      offset += part.size();
    }
  }

  Api& api_;
  const bool terminal_;
  EventStream events_;
  const CaughtSignals signals_;
  Cleanup mode_;
  std::atomic<uint64_t> write_edges_ = 0;  // Odd during a write of output.
  uint64_t omitted_ = 0;
  std::optional<Clock::time_point> broken_since_;
  int output_error_ = 0;
  std::exception_ptr input_error_;
  std::jthread signaller_;
  std::jthread feeder_;
};

}  // namespace

Outcome RunOnServer(Api& api, const std::string& id, const RunRequest& request,
                    const std::optional<std::string>& key) {
  std::signal(SIGPIPE, SIG_IGN);
  return Attachment(api, id, request, key).Finish();
}

}  // namespace dsec
