#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/units.h"
#include "launcher/limits/cgroup_tree.h"
#include "launcher/limits/limits.h"

namespace dsec {

// A sandbox's cgroup. Destroying it kills what is in it, and removes it.
class Cgroup {
 public:
  // Takes over one that an earlier process made, or that Make() is about to.
  explicit Cgroup(CgroupPaths paths) : paths_(std::move(paths)) {}
  Cgroup(const Cgroup&) = delete;
  Cgroup& operator=(const Cgroup&) = delete;
  ~Cgroup();

  const CgroupPaths& paths() const { return paths_; }

  // The agent may then make cgroups in it.
  void Make(uid_t agent_uid) const;
  // Writes only what differs from the last call.
  void SetLimits(const Limits& limits, CpuClass cpu_class);

  // In the order of the members of agent::Resources, with the `tasks` files last.
  std::vector<Fd> OpenForAgent() const;
  // A v2 cgroup beside it for its network, made if it is missing.
  Path ForNetwork() const;

  // If not, a process that it lost for memory was killed for a shortage above it.
  bool HasMetMemoryLimit() const;

  // Whether a process runs in the one for its network.
  bool HasNetwork() const;
  // For how long its processes have waited for any disk or layer, if the kernel counts that.
  std::optional<Duration> TimeStalled() const;
  // What they have written, and the kernel has yet to.
  uint64_t UnwrittenBytes() const;
  void KillAll() const;

  bool frozen() const;
  // Returns once nothing in it runs. If that takes too long, it thaws it and throws.
  void Freeze() const;
  void Thaw() const;
  // Drops its page cache, and moves the rest to swap if the machine has any.
  void Reclaim() const;

 private:
  void Set(const std::string& directory, const char* file, const std::string& value,
           bool optional = false);

  const CgroupPaths paths_;
  std::map<std::string, std::string> written_;
};

}  // namespace dsec
