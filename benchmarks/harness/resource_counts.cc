#include "benchmarks/harness/resource_counts.h"

#include <unistd.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <sstream>

#include "base/error.h"
#include "base/text.h"
#include "launcher/limits/cgroup_tree.h"

namespace dsec {
namespace {

Path Proc(pid_t pid) { return fmt::format("/proc/{}", pid); }

// A process or device may disappear at any moment, and then counts as nothing.
std::string ReadIfThere(const Path& path) {
  std::string text;
  BestEffort([&] { text = ReadFile(path); });
  return text;
}

// Parses lines such as "Pss:  12 kB".
Counts ParseSizes(const std::string& text) {
  Counts sizes;
  for (const std::string_view line : Split(text, '\n')) {
    if (!line.ends_with(" kB")) continue;
    const size_t colon = line.find(':');
    sizes[std::string(line.substr(0, colon))] =
        std::stod(std::string(line.substr(colon + 1))) * kKiB;
  }
  return sizes;
}

// The cache's files are not counted, because their number depends on its content and has its own
// bound.
size_t CountDescriptors(pid_t pid, const Path& cache) {
  size_t count = 0;
  BestEffort([&] {
    for (const std::string& name : ListDirectory(Proc(pid) / "fd")) {
      std::error_code closed;
      if (read_symlink(Proc(pid) / "fd" / name, closed).parent_path() != cache) ++count;
    }
  });
  return count;
}

size_t CountMounts(const std::set<pid_t>& processes) {
  std::map<Path, size_t> namespaces;
  for (const pid_t pid : processes) {
    std::error_code ended;
    size_t& mounts = namespaces[read_symlink(Proc(pid) / "ns/mnt", ended)];
    if (mounts == 0) mounts = std::ranges::count(ReadIfThere(Proc(pid) / "mountinfo"), '\n');
  }
  size_t count = 0;
  for (const auto& [name, mounts] : namespaces) count += mounts;
  return count;
}

size_t CountDirectories(const Path& top) {
  size_t count = 1;
  BestEffort([&] {
    for (const std::string& name : ListDirectory(top)) {
      std::error_code gone;
      if (is_directory(top / name, gone)) count += CountDirectories(top / name);
    }
  });
  return count;
}

// A node has one cgroup below this process's in each hierarchy. It is found through its containers'
// agents, which run in a child of it.
size_t CountCgroups(const std::set<pid_t>& processes) {
  for (const pid_t pid : processes) {
    const std::string memberships = ReadIfThere(Proc(pid) / "cgroup");
    for (const std::string_view line : Split(memberships, '\n')) {
      if (!line.starts_with("0::") || !line.ends_with("/agents")) continue;
      size_t count = 0;
      for (const std::string& top :
           OwnCgroup().Child(Path(line).parent_path().filename()).Distinct()) {
        count += CountDirectories(top);
      }
      return count;
    }
  }
  Fail("the node has no container, so its cgroups cannot be found");
}

size_t CountLoops(const Path& root) {
  return std::ranges::count_if(ListDirectory(Path("/sys/block")), [&](const std::string& device) {
    return ReadIfThere(Path("/sys/block") / device / "loop/backing_file")
        .starts_with(root.native());
  });
}

}  // namespace

Counts MachineMemory() { return ParseSizes(ReadFile("/proc/meminfo")); }

ResourceCounts::ResourceCounts() { earlier_ = Processes(); }

// Orphaned processes are included, because the session makes this process their subreaper.
std::set<pid_t> ResourceCounts::Processes() const {
  std::multimap<pid_t, pid_t> children;
  for (const std::string& name : ListDirectory(Path("/proc"))) {
    if (name.find_first_not_of("0123456789") != std::string::npos) continue;
    const std::string status = ReadIfThere(Path("/proc") / name / "stat");
    std::istringstream fields(status.substr(status.rfind(')') + 1));
    char state = 0;
    pid_t parent = 0;
    if (fields >> state >> parent) children.emplace(parent, std::stoi(name));
  }
  std::set<pid_t> found;
  for (std::vector<pid_t> pending = {getpid()}; !pending.empty();) {
    const auto [begin, end] = children.equal_range(pending.back());
    pending.pop_back();
    for (auto child = begin; child != end; ++child) {
      if (!earlier_.contains(child->second) && found.insert(child->second).second) {
        pending.push_back(child->second);
      }
    }
  }
  return found;
}

double ResourceCounts::PrivateMemory() const {
  double bytes = 0;
  for (const pid_t pid : Processes()) {
    Counts sizes = ParseSizes(ReadIfThere(Proc(pid) / "smaps_rollup"));
    bytes += sizes["Private_Clean"] + sizes["Private_Dirty"];
  }
  return bytes;
}

double ResourceCounts::ProcessMemory() const {
  double bytes = 0;
  for (const pid_t pid : Processes())
    bytes += ParseSizes(ReadIfThere(Proc(pid) / "smaps_rollup"))["Pss"];
  return bytes;
}

Counts ResourceCounts::Resources(const Node& node) const {
  // Asking for the status also makes the daemon release what is not in use.
  const size_t leases = node.Status().at("mounts").size();
  const std::set<pid_t> processes = Processes();
  size_t descriptors = 0;
  for (const pid_t pid : processes) descriptors += CountDescriptors(pid, node.root() / "cache");
  return {{"processes", processes.size()},
          {"descriptors", descriptors},
          {"mounts", CountMounts(processes) + leases},
          {"cgroups", CountCgroups(processes)},
          {"loops", CountLoops(node.root())}};
}

double MemoryCgroups() {
  const CgroupPaths own = OwnCgroup();
  if (own.IsPureV2()) {
    const std::string stat = ReadFile(own.unified + "/cgroup.stat");
    return static_cast<double>(FindCount(stat, "nr_descendants").value_or(0) +
                               FindCount(stat, "nr_dying_descendants").value_or(0));
  }
  const std::string table = ReadFile("/proc/cgroups");
  for (const std::string_view line : Split(table, '\n')) {
    if (line.starts_with("memory\t")) return std::stod(std::string(Split(line, '\t').at(2)));
  }
  Fail("/proc/cgroups has no memory controller");
}

}  // namespace dsec
