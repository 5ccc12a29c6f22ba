#pragma once

#include <functional>
#include <vector>

#include "base/fd.h"
#include "launcher/agent/ulimits.h"

namespace dsec::agent {

// A container's share of the node's, which has some thousands.
constexpr int kMostTerminals = 256;

// What a backend gives its agent. Descriptors are opened before anything of the image runs, so that
// the agent never looks up a path that a command could have changed.
struct Resources {
  // The v2 cgroup that holds all that the agent starts, each job in one beneath it.
  Fd cgroup;
  // The `tasks` files of v1 cgroups that jobs join as well.
  std::vector<Fd> more_cgroups;
  // Files that count "oom_kill N", and refused forks as "max N".
  Fd memory_events;
  Fd pids_events;
  Fd memory_counts;  // Its memory.stat.
  // Files to write in each job's cgroup.
  std::map<std::string, std::string> job_limits;
  Ulimits ulimits;  // Of commands.

  Fd root = Open("/", O_PATH | O_DIRECTORY);
  Fd devices = Open("/dev", O_PATH | O_DIRECTORY);
  Fd terminals = Open("/dev/pts", O_PATH | O_DIRECTORY);
  Fd processes = Open("/proc", O_PATH | O_DIRECTORY);
  Fd null = Open("/dev/null", O_RDWR);

  // Runs first in each job's process, and takes away what it must not have.
  std::function<void()> confine = [] {};
};

}  // namespace dsec::agent
