// The command line of the subcommands that run a command in a new sandbox.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "launcher/run.h"
#include "tools/common/command_line.h"
#include "tools/common/settings.h"

namespace dsec {

class SandboxFlags {
 public:
  // Adds the flags, ENV and CMD. This object must live until `command` has run.
  void AddTo(Command& command);
  // Checks what was given, and loads the settings.
  RunRequest Request() const;

 private:
  const SettingFlags* settings_ = nullptr;
  std::optional<std::string> backend_;
  std::optional<std::string> network_;
  std::vector<std::string> variables_;
  std::optional<std::string> directory_;
  std::optional<std::string> user_;
  bool interactive_ = false;
  bool terminal_ = false;
  std::optional<std::string> timeout_;
  std::string environment_;
  std::vector<std::string> arguments_;
};

// Prints why the status is not the command's own, if it is not, and returns the status.
int Report(const Outcome& outcome);

}  // namespace dsec
