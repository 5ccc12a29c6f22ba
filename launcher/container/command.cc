#include "launcher/container/command.h"

#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <poll.h>
#include "launcher/agent/execute.h"
#include "launcher/container/confine.h"
#include "launcher/container/protocol.h"

namespace dsec {

PreparedCommand::PreparedCommand(ProcessSpec process, Ulimits ulimits)
    : process_(std::move(process)),
      ulimits_(std::move(ulimits)),
      account_(LookUpAccount(process_.user)) {
  for (const id_t id : {account_.uid, account_.groups.back()}) {
    if (id >= kIdCount) Fail("a sandbox has no id {}; choose one below {}", id, kIdCount);
  }
  process_.variables.try_emplace("HOME", account_.home);
  EnterDirectory(process_.directory);
  if (process_.streams == StreamLayout::kTerminal) {
    MakeTerminal();
  } else {
    MakePipes();
  }
}

void PreparedCommand::MakePipes() {
  const auto connect = [this](int number) {
    Pipe pipe = MakePipe();
    Check(fchmod(pipe.read_end.get(), 0666), "cannot open a pipe to all users");
    const bool inward = number == STDIN_FILENO;
    streams_[number] = std::move(inward ? pipe.read_end : pipe.write_end);
    if (!inward) outputs_.push_back(Open(PathOfFd(pipe.read_end.get()), O_PATH));
    outer_ends_.push_back(std::move(inward ? pipe.write_end : pipe.read_end));
  };
  connect(STDOUT_FILENO);
  if (process_.streams == StreamLayout::kSeparate) {
    connect(STDERR_FILENO);
  } else {
    streams_[STDERR_FILENO] = Duplicate(streams_[STDOUT_FILENO].get());
  }
  if (process_.has_input) {
    connect(STDIN_FILENO);
  } else {
    streams_[STDIN_FILENO] = Open("/dev/null", O_RDWR);
  }
}

void PreparedCommand::MakeTerminal() {
  Fd master = Open("/dev/ptmx", O_RDWR | O_NOCTTY);
  Check(unlockpt(master.get()), "cannot unlock a terminal");
  for (Fd& stream : streams_) stream = Open("/dev/pts/0", O_RDWR | O_NOCTTY);
  if (chown("/dev/pts/0", account_.uid, -1) != 0 || chmod("/dev/pts/0", 0666) != 0) {
    FailErrno("cannot hand the terminal over");
  }
  if (process_.has_input) outer_ends_.push_back(Duplicate(master.get()));
  outer_ends_.push_back(std::move(master));
}

std::vector<int> PreparedCommand::outer_ends() const {
  std::vector<int> ends;
  ends.reserve(outer_ends_.size());
  for (const Fd& end : outer_ends_) ends.push_back(end.get());
  return ends;
}

void PreparedCommand::TakeStreamsAndUser() const {
  Check(setsid(), "cannot start a session");
  for (int number = 0; number < 3; ++number) {
    Check(dup2(streams_[number].get(), number), "cannot connect the command's streams");
  }
  if (process_.streams == StreamLayout::kTerminal) {
    Check(ioctl(STDIN_FILENO, TIOCSCTTY, 0), "cannot take the terminal");
  }
  ApplyUlimits(ulimits_);
  BecomeUser(account_);
}

pid_t PreparedCommand::Start(int control) {
  outer_ends_.clear();
  DropCapabilities();
  const pid_t pid = Check(fork(), "cannot start the command");
  if (pid == 0) {
    bool executing = false;
    try {
      TakeStreamsAndUser();
      executing = true;
      Execute(process_);
    } catch (const Error& error) {
      Tell(control, InitMessage::kFailure, error.what());
      _exit(executing ? StatusFor(error) : kStatusOurFailure);
    }
  }
  // A pipe should end when the command closes it. A terminal must not, as it can be opened again.
  if (process_.streams != StreamLayout::kTerminal) {
    for (Fd& stream : streams_) stream.Reset();
  }
  return pid;
}

void PreparedCommand::AwaitLateOutput() const {
  const Clock::time_point deadline = Clock::now() + kLateOutputPatience;
  for (const Fd& output : outputs_) {
    // Held any earlier, a reading end would keep SIGPIPE from the command.
    const Fd pipe(open(PathOfFd(output.get()).c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
    pollfd has_no_writer{pipe.get()};
    const Duration left = std::chrono::ceil<Duration>(deadline - Clock::now());
    if (pipe && left > Duration(0)) poll(&has_no_writer, 1, static_cast<int>(left.count()));
  }
}

}  // namespace dsec
