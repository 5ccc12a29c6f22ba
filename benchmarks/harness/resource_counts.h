// What a node takes of the machine, as the kernel reports it.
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

// Counts what the processes hold that the benchmark starts from now on, and their descendants.
class ResourceCounts {
 public:
  ResourceCounts();

  std::set<pid_t> Processes() const;
  // Their proportional set sizes: a shared page counts once among them.
  double ProcessMemory() const;
  // The pages that each of them alone has.
  double PrivateMemory() const;
  // "processes", "descriptors", "mounts", "cgroups" and "loops". The node must have a container.
  Counts Resources(const Node& node) const;

 private:
  std::set<pid_t> earlier_;
};

// Memory cgroups, ours or the machine's, with the removed ones that the kernel has not yet freed.
double MemoryCgroups();

}  // namespace dsec
