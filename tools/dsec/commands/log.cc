#include <unistd.h>

#include "tools/dsec/client/api.h"
#include "tools/dsec/commands/subcommands.h"

namespace dsec {

void AddLog(Command& program) {
  Command command = program.Subcommand("log", "Print a sandbox's trajectory log, as JSON Lines");
  command.Flag("--json", command.State<bool>(), "Changes nothing: the log is always JSON");
  const SettingFlags& flags = AddClientFlags(command);
  auto& id = command.State<std::string>();
  command.Argument("ID", id, "The sandbox, which may have been removed");
  command.OnRun([&flags, &id] {
    ForEachPart(*Api(LoadSettings(flags)).Send({.target = SandboxRoute(id) + "/log"}),
                [](std::string_view part) { WriteAll(STDOUT_FILENO, part, "standard output"); });
    return 0;
  });
}

}  // namespace dsec
