#include <nlohmann/json.hpp>

#include "tools/dsec/client/api.h"
#include "tools/dsec/commands/subcommands.h"
#include "tools/dsec/run/sandbox_flags.h"

namespace dsec {

void AddNetwork(Command& program) {
  Command command = program.Subcommand("network", "Replace what a sandbox can reach");
  auto& reach = command.State<NetworkFlags>();
  reach.AddTo(command);
  const SettingFlags& flags = AddClientFlags(command);
  auto& id = command.State<std::string>();
  command.Argument("ID", id, "The sandbox");
  command.OnRun([&reach, &flags, &id] {
    const Json policy = reach.ToJson();
    if (policy.empty()) {
      Fail(ErrorKind::kUsage,
           "give --network or --allow; `dsec ps --json` shows the current policy");
    }
    Api(LoadSettings(flags)).Call("PUT", SandboxRoute(id) + "/network", policy);
    return 0;
  });
}

}  // namespace dsec
