#include "tools/dsec/run/run_command.h"

#include "launcher/run/plain_container.h"

namespace dsec {

void AddRun(Command& program, const RunWithServer& run_with_server) {
  Command command = program.Subcommand("run", "Run a command in a new sandbox, then remove it");
  auto& arguments = command.State<RunArguments>();
  arguments.sandbox.AddTo(command);
  arguments.command.AddTo(command);
  command.Option("--commit", "NAME", arguments.commit,
                 "If the command succeeds, store its disk as snapshot/NAME:V or env/NAME:V");
  command.Option("--profile-from", "ENV", arguments.profile_from,
                 "Prefetch with this environment's profiles");
  const SettingFlags& flags =
      AddSettingFlags(command, {"driver", "idle_timeout", "url", "ca_file"});
  const std::string& environment = AddEnvironment(command);
  command.OnRun([&arguments, &flags, &environment, run_with_server] {
    const Settings settings = LoadSettings(flags);
    if (!settings.url.empty() || arguments.sandbox.NeedServer() || arguments.commit)
      return run_with_server(arguments, flags, environment);
    MountOptions mount = MountOptionsFor(settings, environment);
    mount.profile_from = arguments.profile_from;
    return Report(
        RunInPlainContainer(mount, arguments.sandbox.System(), arguments.command.Options()));
  });
}

}  // namespace dsec
