// The programs' command lines. A thin cover over CLI11, whose header is too heavy to include in
// every subcommand's file.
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

// A program or one of its subcommands. Variables given to it must live until it has run; State()
// makes some that do. `names` is like "-w,--workdir", and `value` is the word shown in the help.
class Command {
 public:
  struct Shared;
  Command(CLI::App& app, Shared& shared) : app_(&app), shared_(&shared) {}

  // One with no help is for our own use, and is not listed.
  Command Subcommand(const std::string& name, const std::string& help);

  template <typename T>
  T& State() {
    auto state = std::make_shared<T>();
    Keep(state);
    return *state;
  }

  void Flag(const std::string& names, bool& target, const std::string& help);
  // The last one wins.
  void Option(const std::string& names, const std::string& value,
              std::optional<std::string>& target, const std::string& help);
  // May be repeated.
  void Option(const std::string& names, const std::string& value, std::vector<std::string>& target,
              const std::string& help);

  // Positional arguments: a required one, an optional one, and all that remain.
  void Argument(const std::string& name, std::string& target, const std::string& help);
  void Argument(const std::string& name, std::optional<std::string>& target,
                const std::string& help);
  void Argument(const std::string& name, std::vector<std::string>& target, const std::string& help);

  // Takes all that follows "--", untouched.
  void Trailing(std::vector<std::string>& target);

  // The exit statuses for a failure and for wrong usage, where they cannot be 1 and 2.
  void FailureStatus(int failure, int usage);

  // `action` returns the exit status.
  void OnRun(std::function<int()> action);

 private:
  void Keep(std::shared_ptr<void> state);

  CLI::App* app_;
  Shared* shared_;
};

// The whole of a main(): parses, runs the chosen action, and turns an error into one line on
// standard error and a status of 1, or 2 for wrong usage. The build runs each program with
// `--describe FORMAT` for its man page and completions.
int RunProgram(const char* name, const char* help, int argc, char** argv,
               void (*define)(Command program)) noexcept;

}  // namespace dsec
