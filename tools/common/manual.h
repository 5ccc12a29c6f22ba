// Generates man pages and shell completions from the same definitions as --help.
#pragma once

#include <string>
#include <vector>

namespace dsec {

struct CommandSummary {
  struct Parameter {
    std::vector<std::string> flags;  // Empty for a positional argument.
    std::string value;               // Empty for a switch.
    std::string help;
  };

  std::string name;
  std::string help;
  bool takes_command = false;  // Whether a command may follow "--".
  int failure_status = 0;
  int usage_status = 0;
  std::vector<Parameter> parameters;
  std::vector<CommandSummary> subcommands;
};

// `format` is "man", "bash" or "zsh".
std::string Describe(const CommandSummary& program, const std::string& format,
                     const std::string& version);

}  // namespace dsec
