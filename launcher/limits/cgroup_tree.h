// Where a node's cgroups lie, on pure v2 and on hybrid v1.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include <map>
#include "base/fd.h"

namespace dsec {

// The directories that a sandbox is shown, by their names in its /sys/fs/cgroup. On pure v2 there
// is one, with no name.
using CgroupView = std::map<std::string, Path>;

// For a sandbox that has no cgroup of its own, and so shares our limits.
CgroupView ViewOfOwnCgroup();

// One cgroup, by its directory in each hierarchy. On pure v2 they are all the same.
struct CgroupPaths {
  std::string unified;  // For freezing, killing and eBPF.
  std::string memory;
  std::string cpu;
  std::string pids;

  bool IsPureV2() const { return memory == unified; }
  CgroupPaths Child(const std::string& name) const;
  // Each directory once, with `unified` first.
  std::vector<std::string> Distinct() const;
  CgroupView View() const;

  static void Fields(auto& self, auto& visit) {
    visit(self.unified, self.memory, self.cpu, self.pids);
  }
};

// The cgroup that this process was started in, unless another is named, from there or from the
// top. Throws if a controller is missing.
CgroupPaths OwnCgroup(const std::optional<std::string>& instead = {});

// A node's own cgroup, which holds one for each sandbox, and one for all their agents.
class CgroupTree {
 public:
  // It lies beneath `parent`, a path from the top of each hierarchy, or else beneath our own.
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

// The number after `name` and a space, at the start of a line of a file like memory.stat.
std::optional<uint64_t> FindCount(std::string_view text, std::string_view name);

}  // namespace dsec
