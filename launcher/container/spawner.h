// Containers must be forked from a process with one thread, and share its memory, which should be
// small and hold no secret. The server is no such process, so it asks this one: `dsec-agent spawn`.
#pragma once

#include <mutex>

#include "launcher/container/container_init.h"

namespace dsec {

// Safe for concurrent use.
class Spawner {
 public:
  // Inits are born in `cgroup`, which must outlive this.
  Spawner(Path program, int cgroup) : program_(std::move(program)), cgroup_(cgroup) {}

  struct Spawned {
    ContainerInit bare;
    pid_t pid = 0;
  };
  // Its init becomes an agent. Until it is told to stay, it ends when `control` closes.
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
