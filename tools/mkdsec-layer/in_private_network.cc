// The internal subcommand with which `import` runs a Dockerfile's build.
#include "builder/dockerfile/build_network.h"
#include "tools/mkdsec-layer/commands.h"

namespace dsec {

void AddInPrivateNetwork(Command program) {
  Command command = program.Subcommand(kPrivateNetworkSubcommand, "");
  auto& words = command.State<std::vector<std::string>>();
  command.Trailing(words);
  command.OnRun([&] { return BuildInPrivateNetwork(words); });
}

}  // namespace dsec
