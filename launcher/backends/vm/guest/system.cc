#include <poll.h>
#include <sched.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "base/files.h"
#include "base/mount.h"
#include "base/socket.h"
#include "launcher/agent/agent.h"
#include "launcher/agent/execute.h"
#include "launcher/backends/vm/guest/engine.h"
#include "launcher/backends/vm/guest/root.h"
#include "launcher/backends/vm/guest/workload.h"
#include "launcher/container/agent_init.h"
#include "launcher/container/file_tree.h"
#include "launcher/container/init_steps.h"
#include "launcher/container/protocol.h"

namespace dsec::guest {
namespace {

constexpr const char* kInit = "/sbin/init";
// An abstract socket, in the notation of sd_notify(3).
constexpr std::string_view kNotifySocket = "@dsec/booted";

Fd ListenToSystemd() {
  Fd listener(Check(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0), "cannot make a socket"));
  sockaddr_un address{.sun_family = AF_UNIX};
  kNotifySocket.substr(1).copy(&address.sun_path[1], kNotifySocket.size());
  Check(bind(listener.get(), reinterpret_cast<const sockaddr*>(&address),
             offsetof(sockaddr_un, sun_path) + kNotifySocket.size()),
        "cannot listen for systemd's notifications");
  return listener;
}

// Waits until systemd has booted. Before that, it could empty /tmp or mount over /run while a
// command runs.
void AwaitBoot(const Fd& notices, const Fd& init) {
  for (char text[4096];;) {
    pollfd watched[] = {{notices.get(), POLLIN}, {init.get(), POLLIN}};
    poll(watched, std::size(watched), -1);
    if (watched[1].revents != 0) Fail("{} ended while it booted", kInit);
    const ssize_t size =
        Check(recv(notices.get(), text, sizeof text, 0), "cannot read systemd's notification");
    if (std::string_view(text, size).find("READY=1") != std::string_view::npos) return;
  }
}

[[noreturn]] void ReapForever() {
  std::signal(SIGCHLD, SIG_IGN);
  close_range(3, ~0U, 0);
  while (true) pause();
}

// Enters the sandbox's root and executes its init. Just before, it sends kReady with the name of
// that program.
[[noreturn]] void BecomeInit(int control, int root, BootLeftovers boot,
                             const Start& start) noexcept {
  std::error_code absent;
  SetUpOrReport(control, [&] {
    EngineSupport engine(std::move(boot.engine_drivers));
    Check(setns(boot.first_mounts.get(), CLONE_NEWNS), "cannot enter the first mount namespace");
    Mount("proc", "/proc", "proc").Release();
    MakeDirectories("/system");
    AttachMount(root, "/system");
    // The kernel's helper programs share this namespace, so the kernel can load modules on demand.
    EnterTree("/system", "/", start.system);
    Mount("cgroup2", "/sys/fs/cgroup", "cgroup2").Release();
    std::move(engine).SetUp(start.search_path);
    Tell(control, InitMessage::kReady,
         std::filesystem::canonical(kInit, absent).filename().native());
  });
  if (absent) ReapForever();
  try {
    Execute({{kInit}, {{"TERM", "vt220"}, {"NOTIFY_SOCKET", std::string(kNotifySocket)}}});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
  }
  _exit(1);
}

// Returns the limits to copy to each job's cgroup. In a full VM, commands see the whole cgroup
// tree, and look for their limits in their own cgroup.
std::map<std::string, std::string> LimitsForEachJob(const Path& cgroup) {
  WriteFile(cgroup / "cgroup.subtree_control", "+cpu +memory");
  return {{"cpu.max", ReadFile(cgroup / "cpu.max")},
          {"memory.max", ReadFile(cgroup / "memory.max")}};
}

[[noreturn]] void BecomeAgent(Fd connection, AgentSetup agent_setup, const Ulimits& ulimits,
                              const std::map<std::string, std::string>& job_limits,
                              const Fd& init) noexcept {
  try {
    std::vector<Fd> cgroup_files = agent_setup.cgroup.OpenForAgent();
    // Keep the supervisor's /proc open, because the system's /proc numbers processes differently.
    Fd processes = Open("/proc", O_PATH | O_DIRECTORY);
    Check(setns(init.get(), CLONE_NEWNS | CLONE_NEWPID),
          "cannot enter the namespaces of the guest's init");
    agent::Resources resources = AgentResources(std::move(cgroup_files), ulimits);
    resources.job_limits = job_limits;
    resources.processes = std::move(processes);
    agent::Serve(resources, std::move(connection), std::move(agent_setup.listener));
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
  }
  _exit(1);
}

}  // namespace

Workload StartSystem(const Start& start, AgentSetup agent_setup, int system, BootLeftovers boot) {
  Workload workload;
  RaiseLoopback();
  // Do this before systemd starts, because it turns off controllers that no cgroup delegates.
  const auto job_limits = LimitsForEachJob(agent_setup.cgroup.paths().unified);
  const Fd root = MountRoot(start, std::nullopt);
  const Fd notices = ListenToSystemd();
  auto [control, theirs] = MakeSocketPair();
  const pid_t init = Check(ForkInto(system, CLONE_NEWPID), "cannot start {}", kInit);
  if (init == 0) BecomeInit(theirs.get(), root.get(), std::move(boot), start);
  boot = {};
  theirs.Reset();
  workload.processes.push_back(OpenPidFd(init));
  if (AwaitReady(control.get()).bytes.substr(1) == "systemd") {
    AwaitBoot(notices, workload.processes[0]);
  }

  auto [ours, agents] = MakeSocketPair();
  const pid_t agent = Check(fork(), "cannot start the agent");
  if (agent == 0) {
    ours.Reset();
    BecomeAgent(std::move(agents), std::move(agent_setup), start.system.ulimits, job_limits,
                workload.processes[0]);
  }
  workload.processes.push_back(OpenPidFd(agent));
  workload.agent = std::move(ours);
  return workload;
}

}  // namespace dsec::guest
