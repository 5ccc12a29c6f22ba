// What runs in a guest beside its supervisor.
#pragma once

#include "base/process.h"
#include "launcher/backends/vm/guest/protocol.h"
#include "launcher/limits/cgroup.h"

namespace dsec::guest {

struct Workload {
  Fd agent;  // The first connection to it.
  // Pidfds. The guest ends with any of them. The first is in the sandbox's network namespace.
  std::vector<Fd> processes;
};

// For the agent's commands.
struct AgentPlace {
  const Cgroup& cgroup;
  Fd listener;
};

// A container, as on the node. Its agent is born in the cgroup `agents`.
Workload StartContainer(const Start& start, AgentPlace place, int agents);

// The environment's /sbin/init, if it has one, in the cgroup `system` and the mount namespace
// `first_mounts`. It is pid 1 of a namespace that commands share and we are outside of, so that
// nothing which ends the system's processes ends ours. With systemd, this returns once that has
// booted.
Workload StartSystem(const Start& start, AgentPlace place, int system, int first_mounts);

}  // namespace dsec::guest
