#include "tools/dsec/client/remote_command.h"
#include "tools/dsec/commands/subcommands.h"
#include "tools/dsec/run/command_flags.h"

namespace dsec {

void AddExec(Command& program) {
  Command command = program.Subcommand("exec", "Run a command in a sandbox");
  auto& arguments = command.State<CommandFlags>();
  arguments.AddTo(command);
  auto& key = command.State<std::optional<std::string>>();
  command.Option("--key", "KEY", key, "If a command has this key, join it or repeat its result");
  const SettingFlags& flags = AddClientFlags(command);
  auto& id = command.State<std::string>();
  command.Argument("ID", id, "The sandbox");
  command.OnRun([&arguments, &key, &flags, &id] {
    const ForegroundOptions options = arguments.Options();
    Api api(LoadSettings(flags));
    return Report(RunOnServer(api, id, options, key));
  });
}

}  // namespace dsec
