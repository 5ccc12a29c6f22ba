#include "launcher/run.h"

#include "tools/dsec/sandbox_flags.h"
#include "tools/dsec/subcommands.h"

namespace dsec {

void AddRun(Command& program) {
  Command command = program.Subcommand("run", "Run a command in a new sandbox, then remove it");
  auto& flags = command.State<SandboxFlags>();
  flags.AddTo(command);
  command.OnRun([&flags] { return Report(RunSandbox(flags.Request())); });
}

}  // namespace dsec
