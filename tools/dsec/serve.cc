#include "tools/common/settings.h"
#include "tools/dsec/hand_over.h"
#include "tools/dsec/subcommands.h"

namespace dsec {

void AddServe(Command& program) {
  Command command = program.Subcommand("serve", "Run this node's sandboxes behind an HTTP API");
  const SettingFlags& flags = AddServerFlags(command);
  command.OnRun([&flags]() -> int { HandOverToServer(AsArguments(flags)); });
}

}  // namespace dsec
