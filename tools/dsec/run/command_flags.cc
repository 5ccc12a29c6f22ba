#include "tools/dsec/run/command_flags.h"

#include <cstdio>
#include <cstdlib>

#include "base/error.h"
#include "base/text.h"

namespace dsec {
namespace {

// As in Docker, a bare NAME passes our own variable on, if we have it.
std::map<std::string, std::string> ParseVariables(const std::vector<std::string>& words) {
  std::map<std::string, std::string> variables;
  for (const std::string& word : words) {
    const size_t equals = word.find('=');
    const std::string name = word.substr(0, equals);
    if (name.empty()) Fail(ErrorKind::kUsage, "-e '{}' names no variable; write NAME=VALUE", word);
    if (equals != std::string::npos) {
      variables[name] = word.substr(equals + 1);
    } else if (const char* ours = std::getenv(name.c_str())) {
      variables[name] = ours;
    }
  }
  return variables;
}

}  // namespace

Duration ParseTimeLimit(const char* flag, const std::string& text) {
  try {
    const Duration timeout = ParseDuration(text);
    if (timeout > Duration::zero()) return timeout;
    Fail(ErrorKind::kUsage, "'{}' must be above zero; for no limit, leave the flag out", text);
  } catch (const Error& error) {
    throw error.Within(flag);
  }
}

void CommandFlags::AddTo(Command& command) {
  command.FailureStatus(kStatusOurFailure, kStatusOurFailure);
  command.Option("-e,--env", "NAME=VALUE", variables_,
                 "Set a variable; NAME alone copies it from your environment");
  command.Option("-w,--workdir", "DIR", directory_, "The working directory, made if it is missing");
  command.Option("-u,--user", "USER", user_, "NAME, UID, NAME:GROUP or UID:GID");
  command.Flag("-i,--interactive", interactive_, "Pass standard input on");
  command.Flag("-t,--tty", terminal_, "Give the command a terminal");
  command.Option("--timeout", "DURATION", timeout_,
                 "Kill everything after this, and exit with 124");
  command.Trailing(arguments_);
}

ForegroundOptions CommandFlags::Options() const {
  if (directory_ && !directory_->starts_with('/')) {
    Fail(ErrorKind::kUsage, "-w '{}' is not absolute; begin it with /", *directory_);
  }
  if (user_ && user_->empty()) Fail(ErrorKind::kUsage, "-u is empty; give a name or a number");
  return {
      .process = {arguments_, ParseVariables(variables_), directory_, user_},
      .forward_input = interactive_,
      .terminal = terminal_,
      .timeout = timeout_ ? std::optional(ParseTimeLimit("--timeout", *timeout_)) : std::nullopt,
  };
}

MountOptions MountOptionsFor(const Settings& settings, const std::string& environment) {
  return {.root = settings.root,
          .stores = settings.stores,
          .environment = environment,
          .driver = settings.driver,
          .linger = settings.idle_timeout};
}

const std::string& AddEnvironment(Command& command) {
  auto& environment = command.State<std::string>();
  command.Argument("ENV", environment, "Layers and environments, bottom first, between commas");
  return environment;
}

int Report(const Outcome& outcome) {
  if (!outcome.explanation.empty())
    fmt::print(stderr, "dsec: {}\n", Printable(outcome.explanation));
  return outcome.status;
}

}  // namespace dsec
