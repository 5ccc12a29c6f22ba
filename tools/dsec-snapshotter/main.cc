#include <sys/stat.h>
#include <systemd/sd-daemon.h>

#include <csignal>

#include "fs/log/log.h"
#include "tools/common/settings.h"
#include "tools/dsec-snapshotter/docker_guard.h"
#include "tools/dsec-snapshotter/service.h"

namespace dsec {
namespace {

int RunSnapshotter(const Path& socket, const Settings& settings) {
  StartLog();
  umask(022);
  // Block the signals before gRPC starts its threads.
  sigset_t endings;
  sigemptyset(&endings);
  for (const int signal : {SIGINT, SIGTERM}) sigaddset(&endings, signal);
  pthread_sigmask(SIG_BLOCK, &endings, nullptr);
  std::signal(SIGPIPE, SIG_IGN);

  Snapshotter snapshotter({.root = settings.root,
                           .stores = settings.stores,
                           .driver = settings.driver,
                           .linger = settings.idle_timeout});
  Cleanup guarding;
  try {
    guarding = ServeDockerGuard(snapshotter);
  } catch (const Error& error) {
    // Only Docker needs it, and Docker says so if it is missing.
    Log(Severity::kWarning, "no_docker_plugin", {{"error", error.what()}});
  }
  const Cleanup serving = ServeSnapshots(snapshotter, socket);
  Log(Severity::kInfo, "serving", {{"address", socket.native()}});
  sd_notify(/*unset_environment=*/0, "READY=1");
  for (const timespec second{1, 0}; sigtimedwait(&endings, nullptr, &second) < 0;) {
    BestEffort([&] { snapshotter.DoHousekeeping(); });
  }
  return 0;
}

void Define(Command command) {
  auto& address = command.State<std::optional<std::string>>();
  command.Option("--address", "SOCKET", address,
                 fmt::format("Where containerd connects; {} by default", kSnapshotterSocket));
  const SettingFlags& flags = AddSettingFlags(command);
  command.OnRun([&] {
    return RunSnapshotter(std::filesystem::absolute(address.value_or(kSnapshotterSocket)),
                          LoadSettings(flags));
  });
}

}  // namespace
}  // namespace dsec

int main(int argc, char** argv) {
  return dsec::RunProgram("dsec-snapshotter",
                          "Lets containerd, Docker and Kubernetes start images from DSec's stores",
                          argc, argv, dsec::Define);
}
