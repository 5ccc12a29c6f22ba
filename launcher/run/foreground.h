// Makes a command in a sandbox behave as if it were this process, with the same streams, signals
// and exit status. `dsec run`, `dsec exec` and `dsec profile` all go through RunInForeground().
#pragma once

#include <sys/ioctl.h>

#include <optional>
#include <stop_token>
#include <string>

#include "launcher/agent/process_spec.h"

namespace dsec {

// The user's options for the command.
struct ForegroundOptions {
  ProcessOptions process;
  bool forward_input = false;
  bool terminal = false;
  // Counts from the command's start.
  std::optional<Duration> timeout;

  // Merges stdout and stderr if our own two go to the same place, so that their order is kept.
  StreamLayout ChooseStreamLayout() const;
};

struct Outcome {
  // The command's exit code, 128 plus the signal that ended it, or a status from process_spec.h.
  int status = 0;
  // If the status comes from DSec rather than from the command, this says why.
  std::string explanation;
};

// A command that a sandbox's agent runs, reached directly or through a server. One thread reads the
// output, while other threads may call the other functions.
class RunningCommand {
 public:
  virtual ~RunningCommand() = default;

  struct Output {
    bool is_error = false;  // Whether it belongs on standard error.
    std::string bytes;
  };
  // Returns nothing once the command has ended. From then on, outcome() is known.
  virtual std::optional<Output> NextOutput() = 0;
  virtual Outcome outcome() const = 0;

  // Empty `bytes` close the input. Returns false if the command is known to have stopped reading.
  virtual bool WriteInput(uint64_t offset, std::string_view bytes, const std::stop_token& stop) = 0;
  // Without `whole_group`, only the command's first process needs to get the signal.
  virtual void Signal(int signal, bool whole_group) = 0;
  virtual void Resize(winsize size) = 0;
};

// Returns when the command has ended and all its output is written. Any other thread that is
// running must have blocked all signals.
Outcome RunInForeground(RunningCommand& command, const ForegroundOptions& options);

}  // namespace dsec
