// The cgroup that limits, freezes and measures one sandbox.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/units.h"
#include "launcher/limits/cgroup_tree.h"
#include "launcher/limits/limits.h"

namespace dsec {

// Destroying the object kills the processes in the cgroup, and removes the cgroup.
class Cgroup {
 public:
  // Takes ownership of a cgroup that an earlier process created, or that Make() will create.
  explicit Cgroup(CgroupPaths paths) : paths_(std::move(paths)) {}
  Cgroup(const Cgroup&) = delete;
  Cgroup& operator=(const Cgroup&) = delete;
  ~Cgroup();

  const CgroupPaths& paths() const { return paths_; }

  // Creates the cgroup, and allows `agent_uid` to create cgroups below it.
  void Make(uid_t agent_uid) const;
  // Writes only the limits that differ from those of the previous call.
  void SetLimits(const Limits& limits, CpuClass cpu_class);

  // Opens the files that the agent needs, in the order of the members of agent::Resources, followed
  // by the `tasks` files.
  std::vector<Fd> OpenForAgent() const;
  // Returns a sibling v2 cgroup for the sandbox's network process, and creates it if necessary.
  Path ForNetwork() const;

  // Returns whether the cgroup ever reached its own memory limit. If it did not, any out-of-memory
  // kill was caused by a shortage further up.
  bool HasMetMemoryLimit() const;

  // Returns whether a process is running in the cgroup of ForNetwork().
  bool HasNetwork() const;
  // Returns the bytes that the processes have written and the kernel has not yet written back.
  uint64_t UnwrittenBytes() const;
  void KillAll() const;

  bool frozen() const;
  // Returns once all processes are frozen. If that takes too long, it thaws them and throws.
  void Freeze() const;
  void Thaw() const;
  // Drops the cgroup's page cache, and moves its other memory to swap if the machine has any.
  void Reclaim() const;

 private:
  void Set(const std::string& directory, const char* file, const std::string& value,
           bool optional = false);

  const CgroupPaths paths_;
  std::map<std::string, std::string> written_;
};

}  // namespace dsec
