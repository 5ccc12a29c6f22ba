// Defines `dsec run`. It creates a plain container itself if that is enough, and otherwise uses a
// server.
#pragma once

#include <functional>

#include "tools/dsec/run/command_flags.h"
#include "tools/dsec/run/sandbox_flags.h"

namespace dsec {

struct RunArguments {
  SandboxFlags sandbox;
  CommandFlags command;
  std::optional<std::string> profile_from;
  std::optional<std::string> commit;
};

// Runs the command in a sandbox of a server, and returns the exit status.
using RunWithServer = std::function<int(const RunArguments& arguments, const SettingFlags& flags,
                                        const std::string& environment)>;

void AddRun(Command& program, const RunWithServer& run_with_server);

}  // namespace dsec
