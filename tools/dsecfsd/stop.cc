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
  // The process has already ended.
  if (!BestEffort([&] { process = OpenPidFd(static_cast<pid_t>(pid)); })) return;
  pollfd ended{process.get(), POLLIN, 0};
  Check(TEMP_FAILURE_RETRY(poll(&ended, 1, -1)), "cannot wait for process {}", pid);
}

int Stop(const Settings& settings) {
  const NodeRoot root(settings.root);
  // If a killed daemon left mounts behind, start a new one, which removes them.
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
  // The old worker has ended, so this request is answered by its successor.
  const std::string problem = NodeClient::Connect(root).Call(protocol::Status{}).start_problem;
  if (!problem.empty())
    Fail("the earlier program still serves, since the new one did not start: {}", problem);
  return 0;
}

}  // namespace

void AddStopAndRestart(Command program) {
  Command stop = program.Subcommand("stop", "Stop the daemon, unless layers are in use");
  const SettingFlags& stop_flags = AddSettingFlags(stop);
  stop.OnRun([&] { return Stop(LoadSettings(stop_flags)); });

  Command restart = program.Subcommand(
      "restart",
      "Restart the worker with this program and the current settings; mounts keep working");
  const SettingFlags& restart_flags = AddDaemonFlags(restart);
  restart.OnRun([&] { return Restart(LoadSettings(restart_flags)); });
}

}  // namespace dsec
