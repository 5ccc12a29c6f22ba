// Counts the memory and other resources that a node uses, as the kernel reports them.
#pragma once

#include <sys/types.h>

#include <map>
#include <set>
#include <string>

#include "benchmarks/harness/node.h"

namespace dsec {

using Counts = std::map<std::string, double>;

// The fields of /proc/meminfo, in bytes.
Counts MachineMemory();

// Counts the resources of the processes that the benchmark starts after this object is created, and
// of their descendants.
class ResourceCounts {
 public:
  ResourceCounts();

  std::set<pid_t> Processes() const;
  // Returns the sum of their proportional set sizes, in which a shared page counts once.
  double ProcessMemory() const;
  // Returns the size of the pages that only one process maps.
  double PrivateMemory() const;
  // Counts "processes", "descriptors", "mounts", "cgroups" and "loops". The node must have at least
  // one container.
  Counts Resources(const Node& node) const;

 private:
  std::set<pid_t> earlier_;
};

// Counts memory cgroups, including removed ones that the kernel has not yet freed. On cgroup v2
// these are the ones below this process's cgroup, and on v1 all on the machine.
double MemoryCgroups();

}  // namespace dsec
