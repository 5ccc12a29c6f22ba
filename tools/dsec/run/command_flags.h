// The flags shared by the subcommands that run a command: `run`, `exec` and `profile`.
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
  // Validates the flags, and returns them as options.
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

// Parses the value of `flag` as a duration, which must be above zero.
Duration ParseTimeLimit(const char* flag, const std::string& text);

// Prints the outcome's explanation, if it has one, and returns its status.
int Report(const Outcome& outcome);

}  // namespace dsec
