#include "tools/common/settings.h"
#include "tools/dsec/commands/subcommands.h"
#include "tools/dsec/run/hand_over.h"

namespace dsec {

void AddServe(Command& program) {
  Command command = program.Subcommand("serve", "Run this node's sandboxes behind an HTTP API");
  const SettingFlags& flags = AddServerFlags(command);
  command.OnRun([&flags]() -> int { HandOverTo("dsec-server", AsArguments(flags)); });
}

}  // namespace dsec
