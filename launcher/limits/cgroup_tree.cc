#include "launcher/limits/cgroup_tree.h"

#include <unistd.h>

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"

namespace dsec {
namespace {

const Path kTop = "/sys/fs/cgroup";
constexpr const char* kControllers[] = {"cpu", "memory", "pids"};
// On v2, a cgroup that enables controllers for its children cannot hold processes. Its processes
// are moved to a child with this name.
constexpr const char* kHostLeaf = "dsec-host";
constexpr int kMoveAttempts = 10;

bool IsPureV2() { return exists(kTop / "cgroup.controllers"); }

// The result is keyed by controller for v1 hierarchies, and by "" for the v2 hierarchy.
std::map<std::string, Path> FindDirectories(const std::optional<std::string>& chosen) {
  const bool pure = IsPureV2();
  std::map<std::string, Path> found;
  const std::string memberships = ReadFile("/proc/self/cgroup");
  for (const std::string_view line : Split(memberships, '\n')) {
    const std::vector<std::string_view> fields = Split(line, ':');  // ID:CONTROLLERS:PATH
    if (fields.size() < 3) continue;
    const Path top = fields[1].empty() ? (pure ? kTop : kTop / "unified") : kTop / fields[1];
    Path own = line.substr(line.find(":/") + 1);
    if (own.filename() == kHostLeaf) own = own.parent_path();
    if (chosen) own = (own / *chosen).lexically_normal();
    own = own.relative_path();
    for (const std::string_view name : Split(fields[1], ',')) {
      found[std::string(name)] = own.empty() ? top : top / own;
    }
  }
  return found;
}

void EnableControllersForChildren(const Path& cgroup) {
  for (int attempt = 1;; ++attempt) {
    try {
      return WriteFile(cgroup / "cgroup.subtree_control", "+cpu +memory +pids");
    } catch (const Error& error) {
      if (error.error_number() != EBUSY || attempt == kMoveAttempts) throw;
    }
    MakeDirectories(cgroup / kHostLeaf, 0755);
    const std::string processes = ReadFile(cgroup / "cgroup.procs");
    for (const std::string_view pid : Split(Trim(processes), '\n')) {
      BestEffort([&] { WriteFile(cgroup / kHostLeaf / "cgroup.procs", pid); });
    }
  }
}

}  // namespace

CgroupPaths CgroupPaths::Child(const std::string& name) const {
  return {unified + "/" + name, memory + "/" + name, cpu + "/" + name, pids + "/" + name};
}

std::vector<std::string> CgroupPaths::Distinct() const {
  std::vector<std::string> all;
  for (const std::string& directory : {unified, memory, cpu, pids}) {
    if (std::ranges::count(all, directory) == 0) all.push_back(directory);
  }
  return all;
}

CgroupPaths OwnCgroup(const std::optional<std::string>& instead) {
  const bool pure = IsPureV2();
  std::map<std::string, Path> found = FindDirectories(instead);
  if (!found.contains("") || !exists(found[""] / "cgroup.controllers")) {
    Fail("there is no cgroup v2 at {}; boot with systemd.unified_cgroup_hierarchy=1",
         found.contains("") ? found[""].native() : kTop.native());
  }
  const std::string offered = ReadFile(found[""] / "cgroup.controllers");
  for (const char* controller : kControllers) {
    if (pure && std::ranges::count(Split(Trim(offered), ' '), controller) != 0) {
      found[controller] = found[""];
    }
    if (found.contains(controller)) continue;
    Fail("DSec's cgroup has no {} controller; under systemd, set Delegate=yes", controller);
  }
  return {found[""], found["memory"], found["cpu"], found["pids"]};
}

CgroupView ViewOfOwnCgroup() {
  CgroupView view;
  for (const auto& [name, directory] : FindDirectories({})) {
    // The JVM ignores v1 limits unless it also finds cpuacct and cpuset.
    const bool shown = IsPureV2() ? name.empty()
                                  : std::ranges::count(kControllers, name) != 0 ||
                                        name == "cpuacct" || name == "cpuset";
    if (shown && exists(directory)) view[name] = directory;
  }
  return view;
}

CgroupView CgroupPaths::View() const {
  if (IsPureV2()) return {{"", unified}};
  static const CgroupView own = ViewOfOwnCgroup();
  CgroupView view = own;
  if (own.contains("cpuacct") && own.contains("cpu") && own.at("cpuacct") == own.at("cpu"))
    view["cpuacct"] = cpu;
  view["cpu"] = cpu;
  view["memory"] = memory;
  view["pids"] = pids;
  return view;
}

CgroupTree::CgroupTree(const std::string& name, const std::optional<std::string>& parent,
                       uid_t agent_uid) {
  const CgroupPaths above = OwnCgroup(parent);
  paths_ = above.Child(name);
  if (above.IsPureV2()) EnableControllersForChildren(above.unified);
  for (const std::string& directory : paths_.Distinct()) MakeDirectories(directory, 0755);
  if (above.IsPureV2()) EnableControllersForChildren(paths_.unified);
  const Path unified = paths_.unified;
  MakeDirectories(unified / "agents", 0755);
  agents_ = Open(unified / "agents", O_PATH | O_DIRECTORY);
  // To start a process in another cgroup, an agent must be able to write to cgroup.procs in the
  // common ancestor.
  Check(chown((unified / "cgroup.procs").c_str(), agent_uid, agent_uid), "cannot delegate {}",
        paths_.unified);
}

void CgroupTree::RemoveIfEmpty() const {
  rmdir((paths_.unified + "/agents").c_str());
  for (const std::string& directory : paths_.Distinct()) rmdir(directory.c_str());
}

std::optional<uint64_t> FindCount(std::string_view text, std::string_view name) {
  for (const std::string_view line : Split(text, '\n')) {
    if (line.starts_with(name) && line.substr(name.size()).starts_with(' ')) {
      return std::stoull(std::string(line.substr(name.size())));
    }
  }
  return std::nullopt;
}

}  // namespace dsec
