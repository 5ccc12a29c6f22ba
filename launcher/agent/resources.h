// The descriptors and settings that a backend gives its agent.
#pragma once

#include <functional>
#include <vector>

#include "base/fd.h"
#include "launcher/agent/ulimits.h"

namespace dsec::agent {

// The most terminals that one container may open. The whole node has only a few thousand.
constexpr int kMostTerminals = 256;

// The descriptors are opened before any of the environment's code runs, so that the agent never
// looks up a path that a command could have changed.
struct Resources {
  // The v2 cgroup for everything that the agent starts. Each job gets a child cgroup in it.
  Fd cgroup;
  // The `tasks` files of v1 cgroups that jobs join as well.
  std::vector<Fd> more_cgroups;
  // The cgroup files that count out-of-memory kills ("oom_kill N") and refused forks ("max N").
  Fd memory_events;
  Fd pids_events;
  Fd memory_counts;  // The cgroup's memory.stat.
  // Files to write in each job's cgroup, as a map from name to content.
  std::map<std::string, std::string> job_limits;
  Ulimits ulimits;  // Applied to each command.

  Fd root = Open("/", O_PATH | O_DIRECTORY);
  Fd devices = Open("/dev", O_PATH | O_DIRECTORY);
  Fd terminals = Open("/dev/pts", O_PATH | O_DIRECTORY);
  Fd processes = Open("/proc", O_PATH | O_DIRECTORY);
  Fd null = Open("/dev/null", O_RDWR);

  // Runs first in each job's process, to drop the privileges that a job must not have.
  std::function<void()> confine = [] {};
};

}  // namespace dsec::agent
