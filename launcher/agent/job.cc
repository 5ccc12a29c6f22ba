#include "launcher/agent/job.h"

#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>

#include "base/error.h"
#include "launcher/agent/tasks.h"

namespace dsec::agent {
namespace {

// How often to poll for the few events that no descriptor announces.
constexpr Moment kRetryPause = Duration(1);
// How long to wait for killed processes. One that is blocked on a layer read cannot die until that
// read ends.
constexpr Moment kKillPatience = std::chrono::seconds(5);
constexpr Moment kExtensionPatience = std::chrono::seconds(2);
// A pipe holds at most this much, so anything beyond it was written after the command ended.
constexpr size_t kMostInPipe = kMiB;

// After a command exits, we read up to this much more, even if a paced job's reader is far behind.
constexpr size_t kMostLateBytes = 8 * kMiB;
// How long to wait for late output in a session. Its streams never close, and later output is not
// lost but goes to the next command. The first wait applies if this script left processes running.
// The second applies if only earlier scripts did, since one of those may be a `tee`.
constexpr Moment kSessionsPatience = Duration(250);
constexpr Moment kSessionsShortPatience = Duration(10);
constexpr Moment kLookAtSession = Duration(5);

}  // namespace

Job::Job(const Start& start, ProcessTable& processes, std::shared_ptr<Session> session, Moment now)
    : processes_(processes),
      task_(start.task),
      has_terminal_(start.process.streams == StreamLayout::kTerminal),
      began_(now),
      limits_(processes.resources()),
      session_(std::move(session)),
      streams_{{OutputLog(start.output_limit, start.paced)},
               {OutputLog(start.output_limit, start.paced)}},
      input_(start.input),
      input_received_(input_.size()),
      first_input_(input_.size()),
      input_complete_(!start.more_input) {
  if (start.timeout_milliseconds) deadline_ = now + Duration(*start.timeout_milliseconds);
  try {
    session_ ? StartInSession(start) : StartProcess(start);
  } catch (const Error& error) {
    Finish(
        {.status = IsCausedBySandbox(error.error_number()) ? kStatusCannotRun : kStatusOurFailure,
         .problem = Problem{static_cast<int>(error.kind()), error.what()}},
        now);
  }
}

// Whether a failure to start is the sandbox's own fault. The error number is not enough to tell,
// because the node can also run out of processes and terminals.
bool Job::IsCausedBySandbox(int error_number) {
  if (error_number == EAGAIN) return limits_.Finish().pids;
  // The sandbox has filled or removed its /dev, which holds a session's input FIFO.
  if (session_) {
    return error_number == ENOSPC || error_number == ENOENT;
  }
  // A new terminal gets the lowest free number, so the last one exists only if all were in use.
  return error_number == ENOSPC &&
         faccessat(processes_.resources().terminals.get(),
                   std::to_string(kMostTerminals - 1).c_str(), F_OK, 0) == 0;
}

Job::~Job() {
  if (ended()) return;
  // SIGTERM tells an upload to discard its partial file. It must arrive before the input closes.
  child_->Signal(task_ == kWriteFile || task_ == kWriteDirectory ? SIGTERM : SIGKILL);
}

void Job::StartProcess(const Start& start) {
  Fd theirs[3];
  if (has_terminal_) {
    Fd master = OpenAt(processes_.resources().terminals.get(), "ptmx", O_RDWR | O_NOCTTY);
    Check(unlockpt(master.get()), "cannot unlock a terminal");
    for (Fd& end : theirs) {
      end.Reset(Check(ioctl(master.get(), TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC),
                      "cannot open a terminal"));
    }
    streams_[0].source = WithoutBlocking(std::move(master));
    if (start.process.has_input) input_end_ = Duplicate(streams_[0].source.get());
    Resize(start.window);
  } else {
    const bool merged = start.process.streams == StreamLayout::kMerged;
    for (int i = 0; i < (merged ? 1 : 2); ++i) {
      Pipe pipe = MakeOpenPipe();
      streams_[i].source = WithoutBlocking(std::move(pipe.read_end));
      theirs[i + 1] = std::move(pipe.write_end);
    }
    if (merged) theirs[2] = Duplicate(theirs[1].get());
    if (start.process.has_input) {
      Pipe pipe = MakeOpenPipe();
      input_end_ = WithoutBlocking(std::move(pipe.write_end));
      theirs[0] = std::move(pipe.read_end);
    }
  }
  const int input = theirs[0] ? theirs[0].get() : processes_.resources().null.get();
  // Downloads run outside the limits, so that they work even when the sandbox has used up its
  // memory or its processes.
  const bool only_reads = task_ == kReadFile || task_ == kReadDirectory;
  child_ = processes_.Spawn({input, theirs[1].get(), theirs[2].get()},
                            only_reads ? ProcessTable::Limited::kNo : ProcessTable::Limited::kYes,
                            [&] { RunTask(start, processes_.resources().ulimits); });
}

void Job::StartInSession(const Start& start) {
  Session::Turn turn = session_->Begin(start);
  child_ = std::move(turn.shell);
  started_shell_ = turn.started_shell;
  earlier_cpu_microseconds_ = turn.started_shell ? 0 : child_->CpuMicroseconds();
  for (int i = 0; i < 2; ++i) {
    streams_[i].source = std::move(turn.streams[i]);
    streams_[i].log.Append(turn.unread[i]);
  }
  awaits_input_pipe_ = start.process.has_input;
}

Ending Job::Result() const {
  Ending ending = *ending_;
  ending.output = streams_[0].log.Kept();
  ending.errors = streams_[1].log.Kept();
  return ending;
}

uint64_t Job::Write(const agent::Write& request) {
  if (!reads_input()) return 0;
  const uint64_t so_far = input_received_ - first_input_;
  const uint64_t offset = request.offset.value_or(so_far);
  if (offset > so_far) {
    Fail(ErrorKind::kUsage, "the input has {} bytes so far, so offset {} leaves a gap", so_far,
         offset);
  }
  if (so_far - offset < request.data.size()) {
    if (input_complete_) Fail(ErrorKind::kUsage, "the command's input has been closed");
    input_ += std::string_view(request.data).substr(so_far - offset);
    input_received_ += request.data.size() - (so_far - offset);
  }
  input_complete_ = input_complete_ || request.last;
  return input_received_;
}

void Job::Extend(const agent::Extend& request) {
  if (!deadline_ || timed_out_) return;
  const Moment total = std::max<Moment>(Duration(request.milliseconds), extension_);
  *deadline_ += total - std::exchange(extension_, total);
  grace_ = request.last ? Moment() : kExtensionPatience;
}

void Job::Signal(int signal) const {
  if (!ended()) child_->Signal(signal);
}

void Job::SignalFirstProcess(int signal) const {
  if (!ended()) child_->SignalItself(signal);
}

void Job::Resize(WindowSize window) const {
  const winsize size{.ws_row = window.rows, .ws_col = window.columns};
  if (has_terminal_) ioctl(streams_[0].source.get(), TIOCSWINSZ, &size);
}

std::optional<Moment> Job::Watch(std::vector<pollfd>& watched, Moment now) const {
  if (ended()) return std::nullopt;
  for (const Stream& stream : streams_) {
    if (Wants(stream)) watched.push_back({stream.source.get(), POLLIN});
  }
  if (input_end_ && !input_.empty()) watched.push_back({input_end_.get(), POLLOUT});
  if (timed_out_ || awaits_input_pipe_) return now + kRetryPause;
  Moment due = next_sample_;
  if (deadline_) due = std::min(due, IsOverdue(now) ? *deadline_ + grace_ : *deadline_);
  if (exited_)
    due = std::min(due, session_ ? now + kLookAtSession : *exited_ + kLateOutputPatience);
  return due;
}

bool Job::Wants(const Stream& stream) const {
  return stream.source && (!stream.log.IsFull() || (exited_ && late_bytes_ < kMostLateBytes));
}

Moment Job::LateOutputWait() const {
  if (!is_command() || (!streams_[0].source && !streams_[1].source)) return {};
  if (!session_) return kLateOutputPatience;
  if (child_->HasStartedOthers()) return kSessionsPatience;
  return child_->spares_any() ? kSessionsShortPatience : Moment();
}

void Job::PassInput() {
  if (awaits_input_pipe_) input_end_ = session_->OpenInput();
  if (!input_end_) return;
  awaits_input_pipe_ = false;
  if (!input_.empty()) {
    const ssize_t count = write(input_end_.get(), input_.data(), input_.size());
    if (count < 0 && errno != EAGAIN) return input_end_.Reset();
    if (count <= 0) return;
    in_mid_line_ = input_[count - 1] != '\n';
    input_.erase(0, count);
  }
  if (!input_.empty() || !input_complete_) return;
  // In the middle of a line, the first ^D only flushes the line, and a second ends the input.
  if (has_terminal_)
    BestEffort([&] { WriteAll(input_end_.get(), in_mid_line_ ? "\4\4" : "\4", ""); });
  input_end_.Reset();
}

void Job::ReadOutput() {
  for (Stream& stream : streams_) {
    if (!Wants(stream)) continue;
    if (const auto data = ReadAvailable(stream.source.get())) {
      stream.log.Append(*data);
      if (exited_) late_bytes_ += data->size();
    } else if (has_terminal_) {
      // Keep the master open. Closing it would send SIGHUP to a command that has only closed its
      // own end of the terminal.
      hung_terminal_ = std::move(stream.source);
    } else {
      stream.source.Reset();
    }
  }
}

void Job::Advance(Moment now) {
  if (ended()) return;
  PassInput();
  ReadOutput();
  if (now >= next_sample_)
    next_sample_ = now + limits_.Look(std::chrono::floor<Duration>(now - began_));
  std::optional<int> status = child_->status();
  if (session_ && session_->reported_status()) status = session_->reported_status();
  if (timed_out_) {
    if (child_->IsGone() || IsOverdue(now - grace_ - kKillPatience)) {
      Finish({.status = kStatusTimedOut, .timed_out = true}, now);
    }
  } else if (status) {
    if (!exited_) exited_ = now;
    input_end_.Reset();
    awaits_input_pipe_ = false;
    if (!IsOverdue(now) && now < *exited_ + LateOutputWait()) return;
    Finish({.status = *status, .problem = child_->status() ? child_->TakeProblem() : std::nullopt},
           *exited_);
  } else if (IsOverdue(now - grace_)) {
    timed_out_ = true;
    child_->Signal(SIGKILL);
  }
}

void Job::Finish(Ending ending, Moment now) {
  for (Stream& stream : streams_) {
    std::optional<std::string_view> data;
    for (size_t taken = 0; stream.source && taken < kMostInPipe; taken += data->size()) {
      data = ReadAvailable(stream.source.get());
      if (!data || data->empty()) break;
      stream.log.Append(*data);
    }
    if (data && !session_) processes_.Drain(std::move(stream.source));
    stream.source.Reset();
  }
  input_end_.Reset();
  hung_terminal_.Reset();
  if (session_) {
    // The shell is still running, so the kernel reports no peak memory. Take a last sample.
    limits_.LookAtMemory();
    std::exchange(session_, nullptr)->End(ending.status, /*killed=*/timed_out_);
  } else if (child_) {
    ending.peak_memory_bytes = child_->peak_bytes();
  }
  if (child_)
    ending.cpu_microseconds =
        std::exchange(child_, nullptr)->CpuMicroseconds() - earlier_cpu_microseconds_;
  ending.peak_memory_bytes = std::max(ending.peak_memory_bytes, limits_.peak_memory_bytes());
  ending.started_shell = started_shell_;
  ending.limits = limits_.Finish();
  ending.microseconds = (now - began_).count();
  ending_ = std::move(ending);
}

}  // namespace dsec::agent
