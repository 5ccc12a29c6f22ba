#include <csignal>

#include "base/mount.h"
#include "launcher/backends/vm/guest/root.h"
#include "launcher/backends/vm/guest/workload.h"
#include "launcher/container/agent_init.h"
#include "launcher/container/container_init.h"

namespace dsec::guest {

Workload StartContainer(const Start& start, AgentSetup agent_setup, int agents) {
  auto [bare, init] = StartContainerInit(agents, SIGCHLD);
  bare.AwaitReady();
  const Fd root = MountRoot(start, bare.owners());
  bare.AttachRoot([&](const Path& directory) { AttachMount(root.get(), directory); },
                  agent_setup.cgroup.paths().View());
  PrepareAgent(bare.control.get(), agent_setup.listener.get(), agent_setup.cgroup.OpenForAgent(),
               start.system, start.latency_class ? CpuClass::kLatency : CpuClass::kBestEffort);
  bare.AwaitReady();
  init.Release();
  Workload workload{std::move(bare.control)};
  workload.processes.push_back(std::move(bare.process));
  return workload;
}

}  // namespace dsec::guest
