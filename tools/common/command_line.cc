#include "tools/common/command_line.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <csignal>
#include <cstdio>
#include <map>

#include "base/error.h"
#include "base/process.h"
#include "base/text.h"
#include "tools/common/manual.h"

namespace dsec {

struct Command::Shared {
  struct Behaviour {
    std::function<int()> action;
    std::vector<std::string>* trailing = nullptr;
    int failure_status = 1;
    int usage_status = 2;
  };
  std::map<const CLI::App*, Behaviour> commands;
  std::vector<std::shared_ptr<void>> states;
};

namespace {

template <typename Target>
CLI::Option* AddSingle(CLI::App& app, const std::string& names, Target& target,
                       const std::string& help) {
  return app.add_option(names, CLI::callback_t([&target](const CLI::results_t& values) {
                          target = values.back();
                          return true;
                        }),
                        help);
}

CLI::Option* AddMany(CLI::App& app, const std::string& names, std::vector<std::string>& target,
                     const std::string& help) {
  return app.add_option(names, CLI::callback_t([&target](const CLI::results_t& values) {
                          target = values;
                          return true;
                        }),
                        help);
}

const CLI::App* ChosenSubcommand(const CLI::App& app) {
  const std::vector<CLI::App*> below = app.get_subcommands();
  return below.empty() ? &app : ChosenSubcommand(*below.front());
}

std::string HelpCommand(const CLI::App* app) {
  std::string words = "--help";
  for (; app != nullptr; app = app->get_parent()) words.insert(0, app->get_name() + " ");
  return words;
}

CommandSummary Summarise(const CLI::App& app, Command::Shared& shared) {
  const Command::Shared::Behaviour& behaviour = shared.commands[&app];
  CommandSummary summary{app.get_name(), app.get_description(), behaviour.trailing != nullptr,
                         behaviour.failure_status, behaviour.usage_status};
  for (const CLI::Option* option : app.get_options()) {
    CommandSummary::Parameter parameter{.help = option->get_description()};
    if (option->get_positional()) {
      parameter.value = option->get_name() + (option->get_expected_max() > 1 ? "..." : "");
      if (!option->get_required()) parameter.value = "[" + parameter.value + "]";
    } else if (option->get_expected_max() > 0) {
      parameter.value = option->get_type_name();
    }
    for (const std::string& name : option->get_snames()) parameter.flags.push_back("-" + name);
    for (const std::string& name : option->get_lnames()) parameter.flags.push_back("--" + name);
    summary.parameters.push_back(std::move(parameter));
  }
  for (const CLI::App* below :
       app.get_subcommands([](const CLI::App* one) { return !one->get_group().empty(); })) {
    summary.subcommands.push_back(Summarise(*below, shared));
  }
  return summary;
}

int ParseAndRun(CLI::App& app, Command::Shared& shared, std::vector<std::string> words) {
  if (words.size() == 2 && words[0] == "--describe") {
    fmt::print("{}", Describe(Summarise(app, shared), words[1], DSEC_VERSION));
    return 0;
  }
  // Split off the words after "--" first. CLI11 would look for subcommands and options among them.
  const auto dashes = std::ranges::find(words, "--");
  const CLI::App* first = &app;
  for (const CLI::App* subcommand : app.get_subcommands([](const CLI::App*) { return true; })) {
    if (!words.empty() && subcommand->get_name() == words[0]) first = subcommand;
  }
  if (dashes != words.end() && shared.commands[first].trailing != nullptr) {
    shared.commands[first].trailing->assign(dashes + 1, words.end());
    words.erase(dashes, words.end());
  }
  std::ranges::reverse(words);
  try {
    app.parse(words);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    Fail(ErrorKind::kUsage, "{}; see `{}`", error.what(), HelpCommand(ChosenSubcommand(app)));
  }
  const auto& action = shared.commands[ChosenSubcommand(app)].action;
  if (!action) Fail(ErrorKind::kUsage, "name a subcommand; see `{}`", HelpCommand(&app));
  const int status = action();
  if (std::fflush(stdout) != 0) FailErrno("cannot write to standard output");
  return status;
}

}  // namespace

Command Command::Subcommand(const std::string& name, const std::string& help) {
  app_->require_subcommand(0, 1);
  CLI::App* subcommand = app_->add_subcommand(name, help);
  if (help.empty()) subcommand->group("");
  return {*subcommand, *shared_};
}

void Command::Flag(const std::string& names, bool& target, const std::string& help) {
  app_->add_flag_callback(names, [&target] { target = true; }, help);
}

void Command::Option(const std::string& names, const std::string& value,
                     std::optional<std::string>& target, const std::string& help) {
  AddSingle(*app_, names, target, help)->type_name(value)->take_last();
}

void Command::Option(const std::string& names, const std::string& value,
                     std::vector<std::string>& target, const std::string& help) {
  AddMany(*app_, names, target, help)->type_name(value)->take_all();
}

void Command::Argument(const std::string& name, std::string& target, const std::string& help) {
  AddSingle(*app_, name, target, help)->required();
}

void Command::Argument(const std::string& name, std::optional<std::string>& target,
                       const std::string& help) {
  AddSingle(*app_, name, target, help);
}

void Command::Argument(const std::string& name, std::vector<std::string>& target,
                       const std::string& help) {
  AddMany(*app_, name, target, help)->expected(1, -1)->allow_extra_args();
}

void Command::Trailing(std::vector<std::string>& target) {
  shared_->commands[app_].trailing = &target;
  app_->footer("The command and its arguments follow `--`.");
}

void Command::FailureStatus(int failure, int usage) {
  shared_->commands[app_].failure_status = failure;
  shared_->commands[app_].usage_status = usage;
}

void Command::OnRun(std::function<int()> action) {
  shared_->commands[app_].action = std::move(action);
}

void Command::Keep(std::shared_ptr<void> state) { shared_->states.push_back(std::move(state)); }

int RunProgram(const char* name, const char* help, int argc, char** argv,
               void (*define)(Command program)) noexcept {
  // Warnings begin with this name. It is the one that the user typed, also after a hand-over.
  program_invocation_short_name = const_cast<char*>(name);
  // Our parent may have left SIGCHLD ignored, which would make it impossible to wait for children.
  std::signal(SIGCHLD, SIG_DFL);
  int status = 1;
  BestEffort([&] {
    CLI::App app(help, name);
    Command::Shared shared;
    try {
      app.set_version_flag("--version", std::string(name) + " " DSEC_VERSION);
      define(Command(app, shared));
      status = ParseAndRun(app, shared, {argv + 1, argv + argc});
    } catch (const std::exception& error) {
      const auto* ours = dynamic_cast<const Error*>(&error);
      const bool usage = ours != nullptr && ours->kind() == ErrorKind::kUsage;
      const Command::Shared::Behaviour& chosen = shared.commands[ChosenSubcommand(app)];
      status = usage ? chosen.usage_status : chosen.failure_status;
      if (ours != nullptr && std::getenv(kStatusByKindVariable) != nullptr)
        status = kFirstStatusByKind + static_cast<int>(ours->kind());
      fmt::print(stderr, "{}: {}\n", name, Printable(error.what()));
    }
  });
  return status;
}

}  // namespace dsec
