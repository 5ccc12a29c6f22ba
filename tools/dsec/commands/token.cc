#include <algorithm>

#include "tools/dsec/client/api.h"
#include "tools/dsec/commands/subcommands.h"
#include "tools/dsec/run/hand_over.h"

namespace dsec {
namespace {

struct TokenArguments {
  std::optional<std::string> project;
  std::optional<std::string> max_sandboxes;
  std::optional<std::string> max_memory;
  bool revokes = false;
};

int ManageToken(const TokenArguments& arguments, const SettingFlags& flags) {
  std::vector<std::string> passed;
  if (arguments.max_sandboxes) passed = {"--project-sandboxes", *arguments.max_sandboxes};
  if (arguments.max_memory)
    passed.insert(passed.end(), {"--project-memory", *arguments.max_memory});
  if (arguments.revokes) passed.emplace_back("--revoke-others");
  if (!arguments.project) {
    if (!passed.empty()) Fail(ErrorKind::kUsage, "name the project that these options are for");
    fmt::print("{}\n", FindEndpoint(LoadSettings(flags)).token);
    return 0;
  }
  passed.insert(passed.end(), {"--token-for", *arguments.project});
  std::ranges::move(AsArguments(flags), std::back_inserter(passed));
  HandOverTo("dsec-server", std::move(passed));
}

}  // namespace

void AddToken(Command& program) {
  Command command =
      program.Subcommand("token", "Print the token in use, or make a new one for a project");
  auto& arguments = command.State<TokenArguments>();
  command.Option("--max-sandboxes", "N", arguments.max_sandboxes, "Set the project's quota");
  command.Option("--max-memory", "SIZE", arguments.max_memory,
                 "Set what its sandboxes' memory limits may add up to");
  command.Flag("--revoke-others", arguments.revokes, "Revoke the project's earlier tokens");
  const SettingFlags& flags = AddRootFlag(command, {"projects_file"});
  command.Argument("PROJECT", arguments.project, "The project, which is created if it is new");
  command.OnRun([&] { return ManageToken(arguments, flags); });
}

}  // namespace dsec
