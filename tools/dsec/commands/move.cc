#include "tools/dsec/client/sandboxes.h"
#include "tools/dsec/commands/subcommands.h"

namespace dsec {

void AddMove(Command& program) {
  Command command = program.Subcommand("move", "Take paused sandboxes to other nodes");
  auto& node = command.State<std::optional<std::string>>();
  command.Option("--to", "NODE", node, "By default, any other of the same tier");
  const SettingFlags& flags = AddClientFlags(command);
  auto& ids = command.State<std::vector<std::string>>();
  command.Argument("ID", ids, "The sandboxes");
  command.OnRun([&] {
    if (ids.empty()) Fail(ErrorKind::kUsage, "give the ids of the sandboxes to move");
    Api api(LoadSettings(flags));
    return MoveSandboxes(api, ids, node);
  });
}

}  // namespace dsec
