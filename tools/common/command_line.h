// Defines and parses the programs' command lines. This wraps CLI11, whose header is too slow to
// compile in every subcommand's file.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace CLI {
class App;
}

namespace dsec {

// A program or one of its subcommands. Target variables must live until the command has run, and
// State() creates an object that does. `names` looks like "-w,--workdir", and `value` is the
// placeholder shown in the help.
class Command {
 public:
  struct Shared;
  Command(CLI::App& app, Shared& shared) : app_(&app), shared_(&shared) {}

  // A subcommand with empty `help` is internal, and is not listed.
  Command Subcommand(const std::string& name, const std::string& help);

  template <typename T>
  T& State() {
    auto state = std::make_shared<T>();
    Keep(state);
    return *state;
  }

  void Flag(const std::string& names, bool& target, const std::string& help);
  // If the option is repeated, the last value wins.
  void Option(const std::string& names, const std::string& value,
              std::optional<std::string>& target, const std::string& help);
  // If the option is repeated, all values are collected.
  void Option(const std::string& names, const std::string& value, std::vector<std::string>& target,
              const std::string& help);

  // Positional arguments: a required one, an optional one, and all that remain.
  void Argument(const std::string& name, std::string& target, const std::string& help);
  void Argument(const std::string& name, std::optional<std::string>& target,
                const std::string& help);
  void Argument(const std::string& name, std::vector<std::string>& target, const std::string& help);

  // Collects all the words after "--", without parsing them.
  void Trailing(std::vector<std::string>& target);

  // Sets the exit statuses for a failure and for wrong usage, for a command that cannot use 1 and
  // 2.
  void FailureStatus(int failure, int usage);

  // `action` returns the exit status.
  void OnRun(std::function<int()> action);

 private:
  void Keep(std::shared_ptr<void> state);

  CLI::App* app_;
  Shared* shared_;
};

// The body of a main(). Parses the command line and runs the chosen action. An error becomes one
// line on standard error and a status of 1, or 2 for wrong usage. The build runs each program with
// `--describe FORMAT` to generate its man page and completions.
int RunProgram(const char* name, const char* help, int argc, char** argv,
               void (*define)(Command program)) noexcept;

}  // namespace dsec
