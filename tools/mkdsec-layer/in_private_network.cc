// The internal subcommand with which `import` runs a Dockerfile's build.
#include "builder/dockerfile/build_network.h"
#include "tools/mkdsec-layer/commands.h"

namespace dsec {

void AddInPrivateNetwork(Command program) {
  Command command = program.Subcommand(kPrivateNetworkSubcommand, "");
  auto& words = command.State<std::vector<std::string>>();
  auto& only_steps = command.State<bool>();
  command.Flag("--only-steps", only_steps, "Leave Buildah itself in this network");
  command.Trailing(words);
  command.OnRun([&] { return BuildInPrivateNetwork(words, only_steps); });
}

}  // namespace dsec
