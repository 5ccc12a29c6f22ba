// The subcommands of dsecfsd, and the helpers that they share.
#pragma once

#include <string>
#include <vector>

#include "tools/common/command_line.h"
#include "tools/common/settings.h"

namespace dsec {

// Each of these functions registers subcommands on `program`.
void AddStart(Command program);
void AddStopAndRestart(Command program);
void AddPrefetch(Command program);
void AddStatus(Command program);
void AddWorker(Command program);

// Starts the daemon unless it is already running, and returns once it serves.
void StartDaemon(const Settings& settings, std::map<std::string, std::string> variables = {});

// Adds the flags for the settings that the daemon reads only when it starts or restarts.
const SettingFlags& AddDaemonFlags(Command& command);
// Returns the command line that runs `subcommand` of this program, with the daemon's settings as
// flags.
std::vector<std::string> DaemonCommand(const std::string& subcommand, const Settings& settings);

}  // namespace dsec
