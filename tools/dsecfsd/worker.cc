#include <fcntl.h>

#include <algorithm>

#include "base/error.h"
#include "base/process.h"
#include "fs/daemon/daemon.h"
#include "tools/dsecfsd/commands.h"

namespace dsec {
namespace {

const std::vector<std::string>& DaemonKeys() {
  static const std::vector<std::string> keys = {"cache_size", "name_ttl",     "read_deadline",
                                                "profiles",   "metadata_ttl", "metrics_listen"};
  return keys;
}

}  // namespace

const SettingFlags& AddDaemonFlags(Command& command) {
  return AddSettingFlags(command, DaemonKeys());
}

std::vector<std::string> DaemonCommand(const std::string& subcommand, const Settings& settings) {
  std::vector<std::string> command = {OwnProgramPath(), subcommand, "--root", settings.root};
  for (const Settings::Origin& origin : settings.origins) {
    if (std::ranges::count(DaemonKeys(), origin.key) == 0) continue;
    std::string flag = "--" + origin.key;
    std::ranges::replace(flag, '_', '-');
    command.insert(command.end(), {flag, origin.values.back()});
  }
  return command;
}

void AddWorker(Command program) {
  Command command = program.Subcommand("worker", "");
  const SettingFlags& flags = AddDaemonFlags(command);
  command.OnRun([&]() -> int {
    if (fcntl(kReadyPipe, F_GETFD) < 0) Fail(ErrorKind::kUsage, "run `dsecfsd start` instead");
    // A mistake in the settings file must not keep a running node from replacing its worker.
    const Settings settings = LoadSettings(flags, /*flags_only=*/true);
    RunWorker(
        NodeRoot(settings.root),
        {settings.cache_size, settings.name_ttl, settings.read_deadline, settings.uses_profiles,
         settings.records_profiles, settings.metadata_ttl, settings.metrics_listen});
  });
}

}  // namespace dsec
