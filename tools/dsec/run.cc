#include "launcher/run.h"

#include "tools/dsec/sandbox_flags.h"
#include "tools/dsec/subcommands.h"

namespace dsec {

void AddRun(Command& program) {
  Command command = program.Subcommand("run", "Run a command in a new sandbox, then remove it");
  auto& flags = command.State<SandboxFlags>();
  flags.AddTo(command);
  auto& profile_from = command.State<std::optional<std::string>>();
  command.Option("--profile-from", "ENV", profile_from, "Borrow this environment's profiles");
  command.OnRun([&flags, &profile_from] {
    RunRequest request = flags.Request();
    request.mount.profile_from = profile_from;
    return Report(RunSandbox(request));
  });
}

}  // namespace dsec
