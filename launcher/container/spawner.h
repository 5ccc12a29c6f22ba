// Starts container inits for the server, through a helper process: `dsec-agent spawn`.
//
// A container must be forked from a process with one thread. It also inherits that process's
// memory, which should therefore be small and hold no secrets. The server meets none of these
// conditions.
#pragma once

#include <mutex>

#include "launcher/container/container_init.h"

namespace dsec {

// Safe for concurrent use.
class Spawner {
 public:
  // Each init starts in `cgroup`, which must outlive this object.
  Spawner(Path program, int cgroup) : program_(std::move(program)), cgroup_(cgroup) {}

  struct Spawned {
    ContainerInit bare;
    pid_t pid = 0;
  };
  // Starts an init, which later becomes an agent. Until the agent receives agent::Stay, it ends
  // when `control` closes.
  Spawned Spawn();

 private:
  const Path program_;
  const int cgroup_;
  std::mutex mutex_;  // Guards the two below.
  Process process_;
  Fd requests_;
};

// The main() of the spawner's process.
void RunSpawner();

}  // namespace dsec
