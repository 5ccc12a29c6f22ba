// Each adds subcommands of dsecfsd.
#pragma once

#include <string>
#include <vector>

#include "tools/common/command_line.h"
#include "tools/common/settings.h"

namespace dsec {

void AddStart(Command program);
void AddStopAndRestart(Command program);
void AddPrefetch(Command program);
void AddStatus(Command program);
void AddWorker(Command program);

// Returns once the daemon serves. It may have been running already.
void StartDaemon(const Settings& settings, std::map<std::string, std::string> variables = {});

// Flags for the settings that a running daemon keeps until it is restarted.
const SettingFlags& AddDaemonFlags(Command& command);
// Runs this program's `subcommand` with those settings spelled out.
std::vector<std::string> DaemonCommand(const std::string& subcommand, const Settings& settings);

}  // namespace dsec
