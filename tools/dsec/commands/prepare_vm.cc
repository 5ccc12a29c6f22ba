#include "tools/common/settings.h"
#include "tools/dsec/commands/subcommands.h"
#include "tools/dsec/run/hand_over.h"

namespace dsec {

void AddPrepareVm(Command& program) {
  Command command = program.Subcommand(
      "prepare-vm", "Get the kernel that VMs boot from a Debian package, and install nothing");
  const SettingFlags& flags = AddRootFlag(command, {"guest_dir"});
  auto& kernel = command.State<std::optional<std::string>>();
  command.Option("--kernel", "PACKAGE|FILE.deb", kernel,
                 "Which one, if not the cloud kernel of Debian's backports");
  command.OnRun([&flags, &kernel]() -> int {
    std::vector<std::string> arguments = AsArguments(flags);
    arguments.emplace_back("--prepare-vm");
    if (kernel) arguments.insert(arguments.end(), {"--kernel", *kernel});
    HandOverTo("dsec-server", std::move(arguments));
  });
}

}  // namespace dsec
