// Finds and creates a node's cgroups, on both pure cgroup v2 and hybrid v1 systems.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include <map>
#include "base/fd.h"

namespace dsec {

// The cgroup directories that a sandbox sees, keyed by their names in its /sys/fs/cgroup. On pure
// v2 there is one directory, whose name is empty.
using CgroupView = std::map<std::string, Path>;

// Returns the view for a sandbox that has no cgroup of its own and shares this process's limits.
CgroupView ViewOfOwnCgroup();

// The directories of one cgroup in each hierarchy. On pure v2 they are all the same.
struct CgroupPaths {
  std::string unified;  // Used for freezing, killing and eBPF.
  std::string memory;
  std::string cpu;
  std::string pids;

  bool IsPureV2() const { return memory == unified; }
  CgroupPaths Child(const std::string& name) const;
  // Returns each directory once, with `unified` first.
  std::vector<std::string> Distinct() const;
  CgroupView View() const;

  static void Fields(auto& self, auto& visit) {
    visit(self.unified, self.memory, self.cpu, self.pids);
  }
};

// Returns the cgroup in which this process was started. If `instead` is given, it returns that
// cgroup, whose path is either absolute or relative to this process's. Throws if a controller is
// missing.
CgroupPaths OwnCgroup(const std::optional<std::string>& instead = {});

// The node's cgroup, which has a child for each sandbox and one child for all their agents.
class CgroupTree {
 public:
  // Creates the cgroup below `parent`, which is resolved as in OwnCgroup(), or by default below
  // this process's cgroup.
  CgroupTree(const std::string& name, const std::optional<std::string>& parent, uid_t agent_uid);
  CgroupTree(const CgroupTree&) = delete;
  CgroupTree& operator=(const CgroupTree&) = delete;
  ~CgroupTree() { RemoveIfEmpty(); }

  const CgroupPaths& paths() const { return paths_; }
  int agents() const { return agents_.get(); }
  void RemoveIfEmpty() const;

 private:
  CgroupPaths paths_;
  Fd agents_;
};

// Returns the number on the line "`name` NUMBER" of a file such as memory.stat.
std::optional<uint64_t> FindCount(std::string_view text, std::string_view name);

}  // namespace dsec
