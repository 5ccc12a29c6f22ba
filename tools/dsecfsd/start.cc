#include <systemd/sd-daemon.h>

#include "base/error.h"
#include "base/process.h"
#include "fs/client/node_client.h"
#include "fs/daemon/daemon.h"
#include "tools/dsecfsd/commands.h"

namespace dsec {
namespace {

constexpr int kReportPipe = 3;

// Runs the holder, and tells the process that started it whether the start succeeded.
int HoldAndReport(const Settings& settings) {
  Fd report(kReportPipe);
  const auto tell = [&](std::string_view text) {
    if (report) BestEffort([&] { WriteAll(report.get(), text, "the starter's pipe"); });
    report.Reset();
  };
  try {
    RunHolder(NodeRoot(settings.root), DaemonCommand("worker", settings),
              [&] { tell(kWorkerReady); });
  } catch (const Error& error) {
    tell(error.what());
    throw;
  }
  return 0;
}

}  // namespace

void StartDaemon(const Settings& settings, std::map<std::string, std::string> variables) {
  const NodeRoot root(settings.root);
  if (NodeClient::Find(root)) return;
  root.Prepare();
  const Fd nothing = Open("/dev/null", O_RDONLY);
  const Fd log = Open(root.log(), O_WRONLY | O_CREAT | O_APPEND, 0600);
  Pipe report = MakePipe();
  // An inherited value would belong to the caller's systemd service.
  variables["NOTIFY_SOCKET"] = "";
  Process holder = Process::Spawn(DaemonCommand("holder", settings),
                                  {.descriptors = {{0, nothing.get()},
                                                   {1, log.get()},
                                                   {2, log.get()},
                                                   {kReportPipe, report.write_end.get()}},
                                   .variables = std::move(variables),
                                   .directory = "/",
                                   .new_session = true});
  report.write_end.Reset();
  const std::string outcome = ReadToEnd(report.read_end.get(), "the holder's report");
  if (outcome == kWorkerReady) {
    holder.Release();
    return;
  }
  holder.Wait();
  Fail("{}", outcome.empty() ? "the daemon ended while it was starting; see " + root.log().native()
                             : outcome);
}

void AddStart(Command program) {
  Command start = program.Subcommand("start", "Start the node's daemon, unless it is running");
  auto& foreground = start.State<bool>();
  start.Flag("--foreground", foreground,
             "Run in the foreground and log to standard output, for use under systemd");
  const SettingFlags& flags = AddDaemonFlags(start);
  start.OnRun([&] {
    const Settings settings = LoadSettings(flags);
    if (!foreground) {
      StartDaemon(settings);
      return 0;
    }
    const NodeRoot root(settings.root);
    // Skip this check if systemd passed descriptors, since the listening socket may be the one that
    // it kept for us.
    if (sd_listen_fds(0) <= 0 && NodeClient::Find(root))
      Fail("a daemon already serves {}; stop it first", root.path().native());
    RunHolder(root, DaemonCommand("worker", settings), [] { sd_notify(0, "READY=1"); });
    return 0;
  });

  Command holder = program.Subcommand("holder", "");
  const SettingFlags& holder_flags = AddDaemonFlags(holder);
  holder.OnRun([&] { return HoldAndReport(LoadSettings(holder_flags, /*flags_only=*/true)); });
}

}  // namespace dsec
