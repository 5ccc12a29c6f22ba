#pragma once

#include "launcher/agent/resources.h"
#include "launcher/container/system_settings.h"
#include "launcher/limits/limits.h"

namespace dsec {

// Pid 1 of one of the server's containers: it builds the container from inside, and then is its
// agent. It is called as RunInit() is.
[[noreturn]] void RunAgentInit(int control) noexcept;

// For its maker, once its root is attached. `cgroup_files` are Cgroup::OpenForAgent().
void PrepareAgent(int control, int listener, const std::vector<Fd>& cgroup_files,
                  const SystemSettings& settings, CpuClass cpu_class);

// For an agent that is in its root. Its commands are not confined.
agent::Resources AgentResources(std::vector<Fd> cgroup_files, Ulimits ulimits);

}  // namespace dsec
