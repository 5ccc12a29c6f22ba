#include <poll.h>
#include <unistd.h>

#include "base/error.h"
#include "base/process.h"
#include "fs/client/node_client.h"
#include "tools/dsecfsd/commands.h"

namespace dsec {
namespace {

void AwaitEnd(int64_t pid) {
  Fd process;
  if (!BestEffort([&] { process = OpenPidFd(static_cast<pid_t>(pid)); })) return;  // It has ended.
  pollfd ended{process.get(), POLLIN, 0};
  Check(TEMP_FAILURE_RETRY(poll(&ended, 1, -1)), "cannot wait for process {}", pid);
}

int Stop(const Settings& settings) {
  const NodeRoot root(settings.root);
  // Mounts that a killed daemon left are cleared by the next one's start.
  if (access(root.devices().c_str(), F_OK) == 0 || errno == ENOTCONN) StartDaemon(settings);
  if (auto client = NodeClient::Find(root)) AwaitEnd(client->Call(protocol::Stop{}));
  return 0;
}

int Restart(const Settings& settings) {
  const NodeRoot root(settings.root);
  if (auto client = NodeClient::Find(root)) {
    AwaitEnd(client->Call(protocol::Restart{DaemonCommand("worker", settings)}));
  }
  StartDaemon(settings);
  // Answered only by the next worker.
  const std::string problem = NodeClient::Connect(root).Call(protocol::Status{}).start_problem;
  if (!problem.empty())
    Fail("the earlier program still serves, since this one did not start: {}", problem);
  return 0;
}

}  // namespace

void AddStopAndRestart(Command program) {
  Command stop = program.Subcommand("stop", "Stop the daemon, unless layers are in use");
  const SettingFlags& stop_flags = AddSettingFlags(stop);
  stop.OnRun([&] { return Stop(LoadSettings(stop_flags)); });

  Command restart = program.Subcommand(
      "restart", "Replace the serving process with this program and the present settings");
  const SettingFlags& restart_flags = AddDaemonFlags(restart);
  restart.OnRun([&] { return Restart(LoadSettings(restart_flags)); });
}

}  // namespace dsec
