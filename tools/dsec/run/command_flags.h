// The command line of the subcommands that run a command.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "fs/client/environment_mount.h"
#include "launcher/run/foreground.h"
#include "tools/common/command_line.h"
#include "tools/common/settings.h"

namespace dsec {

class CommandFlags {
 public:
  // Adds the flags and CMD. This object must live until `command` has run.
  void AddTo(Command& command);
  // Checks what was given.
  ForegroundOptions Options() const;

 private:
  std::vector<std::string> variables_;
  std::optional<std::string> directory_;
  std::optional<std::string> user_;
  bool interactive_ = false;
  bool terminal_ = false;
  std::optional<std::string> timeout_;
  std::vector<std::string> arguments_;
};

MountOptions MountOptionsFor(const Settings& settings, const std::string& environment);

// Adds the argument ENV.
const std::string& AddEnvironment(Command& command);

// A duration above zero, as the value of `flag`.
Duration ParseTimeLimit(const char* flag, const std::string& text);

// Prints why the status is not the command's own, if it is not, and returns the status.
int Report(const Outcome& outcome);

}  // namespace dsec
