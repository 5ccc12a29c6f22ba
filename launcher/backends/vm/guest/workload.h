// Starts the sandbox inside a guest, either as a container or as a whole system with its own init.
#pragma once

#include "base/process.h"
#include "launcher/backends/vm/guest/boot.h"
#include "launcher/backends/vm/guest/protocol.h"
#include "launcher/limits/cgroup.h"

namespace dsec::guest {

struct Workload {
  Fd agent;  // The first connection to the agent.
  // The guest ends when any of these pidfds' processes exits. The first process is in the sandbox's
  // network namespace.
  std::vector<Fd> processes;
};

// The cgroup for the agent's commands, and the socket on which the agent listens.
struct AgentSetup {
  const Cgroup& cgroup;
  Fd listener;
};

// Starts a container like those on the node. Its agent starts in the cgroup `agents`.
Workload StartContainer(const Start& start, AgentSetup agent_setup, int agents);

// Starts the environment's /sbin/init, if it has one, in the cgroup `system` and the mount
// namespace that the guest began in. Init is pid 1 of a pid namespace that commands share. The
// supervisor and the agent stay outside that namespace, so that killing the system's processes does
// not kill them. With systemd, this returns once the boot is complete.
Workload StartSystem(const Start& start, AgentSetup agent_setup, int system, BootLeftovers boot);

}  // namespace dsec::guest
