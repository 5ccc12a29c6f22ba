#include <unistd.h>

#include "base/error.h"
#include "base/process.h"
#include "tools/common/settings.h"
#include "tools/dsec/subcommands.h"

namespace dsec {

// The server is a program of its own, so that this one stays quick to start.
void AddServe(Command& program) {
  Command command = program.Subcommand("serve", "Run this node's sandboxes behind an HTTP API");
  const SettingFlags& flags = AddServerFlags(command);
  command.OnRun([&flags]() -> int {
    std::string server = OwnProgramPath().parent_path() / "dsec-server";
    std::vector<std::string> arguments = AsArguments(flags);
    std::vector<char*> pointers = {server.data()};
    for (std::string& argument : arguments) pointers.push_back(argument.data());
    pointers.push_back(nullptr);
    execv(server.c_str(), pointers.data());
    FailErrno("cannot run {}", server);
  });
}

}  // namespace dsec
