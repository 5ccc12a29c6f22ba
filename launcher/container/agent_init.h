// Pid 1 of a container. It sets the container up from inside, and then becomes its agent.
#pragma once

#include "launcher/agent/resources.h"
#include "launcher/container/system_settings.h"
#include "launcher/limits/limits.h"

namespace dsec {

// StartContainerInit() calls RunAgentInit() in the new process. `control` is a socket to the
// container's creator, which carries the messages of protocol.h.
[[noreturn]] void RunAgentInit(int control) noexcept;

// Tells init to enter its root. The container's creator calls this once the root is attached.
// `cgroup_files` come from Cgroup::OpenForAgent().
void PrepareAgent(int control, int listener, const std::vector<Fd>& cgroup_files,
                  const SystemSettings& settings, CpuClass cpu_class);

// Builds the resources of an agent that has entered its root. They do not confine its commands.
agent::Resources AgentResources(std::vector<Fd> cgroup_files, Ulimits ulimits);

}  // namespace dsec
