#include "tools/dsec/sandbox_flags.h"

#include <cstdio>
#include <cstdlib>

#include "base/error.h"
#include "base/text.h"

namespace dsec {
namespace {

void RequireChoice(const char* flag, const std::optional<std::string>& given, const char* only) {
  if (given && *given != only) {
    Fail(ErrorKind::kUsage, "{} '{}' is not available; choose {}", flag, *given, only);
  }
}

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

Duration ParseTimeout(const std::string& text) {
  try {
    const Duration timeout = ParseDuration(text);
    if (timeout > Duration::zero()) return timeout;
    Fail(ErrorKind::kUsage, "'{}' leaves no time; for no limit, leave the flag out", text);
  } catch (const Error& error) {
    throw error.Within("--timeout");
  }
}

}  // namespace

void SandboxFlags::AddTo(Command& command) {
  command.FailureStatus(kStatusOurFailure, kStatusOurFailure);
  command.Option("-e,--env", "NAME=VALUE", variables_, "Set a variable; NAME alone passes ours on");
  command.Option("-w,--workdir", "DIR", directory_, "The working directory, made if it is missing");
  command.Option("-u,--user", "USER", user_, "NAME, UID, NAME:GROUP or UID:GID");
  command.Flag("-i,--interactive", interactive_, "Pass standard input on");
  command.Flag("-t,--tty", terminal_, "Give the command a terminal");
  command.Option("--timeout", "DURATION", timeout_,
                 "Kill everything after this, and exit with 124");
  command.Option("--backend", "NAME", backend_, "What isolates the sandbox: container");
  command.Option("--network", "NAME", network_, "What the sandbox can reach: none");
  settings_ = &AddSettingFlags(command, {"driver", "idle_timeout"});
  command.Argument("ENV", environment_, "Layers and environments, bottom first, between commas");
  command.Trailing(arguments_);
}

RunRequest SandboxFlags::Request() const {
  RequireChoice("--backend", backend_, "container");
  RequireChoice("--network", network_, "none");
  if (directory_ && !directory_->starts_with('/')) {
    Fail(ErrorKind::kUsage, "-w '{}' is not absolute; begin it with /", *directory_);
  }
  if (user_ && user_->empty()) Fail(ErrorKind::kUsage, "-u is empty; give a name or a number");
  const Settings settings = LoadSettings(*settings_);
  return {
      .mount = {.root = settings.root,
                .stores = settings.stores,
                .environment = environment_,
                .driver = settings.driver,
                .linger = settings.idle_timeout},
      .process = {arguments_, ParseVariables(variables_), directory_, user_},
      .forward_input = interactive_,
      .terminal = terminal_,
      .timeout = timeout_ ? std::optional(ParseTimeout(*timeout_)) : std::nullopt,
  };
}

int Report(const Outcome& outcome) {
  if (!outcome.explanation.empty())
    fmt::print(stderr, "dsec: {}\n", Printable(outcome.explanation));
  return outcome.status;
}

}  // namespace dsec
