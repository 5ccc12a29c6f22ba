#include "launcher/limits/cgroup.h"

#include <poll.h>
#include <unistd.h>

#include "base/error.h"
#include "base/files.h"
#include "base/units.h"

namespace dsec {
namespace {

constexpr uint64_t kPeriodMicroseconds = 100000;
// A cgroup's peak usage may be this far below its limit when an allocation is refused.
constexpr uint64_t kLargestRefusedCharge = 4 * kMiB;
// A process that is waiting for a layer read can neither freeze nor die until that read times out.
constexpr Duration kEventTimeout = std::chrono::seconds(90);

// Returns whether the count `name` in cgroup.events reached `wanted` in time.
bool AwaitEvent(const Path& cgroup, std::string_view name, uint64_t wanted) {
  const Fd events = Open(cgroup / "cgroup.events", O_RDONLY);
  for (const Clock::time_point deadline = Clock::now() + kEventTimeout; Clock::now() < deadline;) {
    char text[128];
    const size_t size = ReadUpToAt(events.get(), text, 0, "cgroup.events");
    if (FindCount({text, size}, name) == wanted) return true;
    // Use a short timeout, because the kernel sends at most one notification every 10 ms.
    pollfd changed{events.get(), POLLPRI};
    poll(&changed, 1, 2);
  }
  return false;
}

void RemoveWithChildren(const Path& cgroup) {
  if (rmdir(cgroup.c_str()) == 0 || errno == ENOENT) return;
  for (const auto& entry : std::filesystem::directory_iterator(cgroup)) {
    if (entry.is_directory()) RemoveWithChildren(entry.path());
  }
  Check(rmdir(cgroup.c_str()), "cannot remove {}", cgroup.native());
}

void KillAndRemove(const Path& cgroup) {
  if (rmdir(cgroup.c_str()) == 0 || errno == ENOENT) return;
  WriteFile(cgroup / "cgroup.kill", "1");
  AwaitEvent(cgroup, "populated", 0);
  RemoveWithChildren(cgroup);
}

}  // namespace

Cgroup::~Cgroup() {
  BestEffort([this] { KillAndRemove(paths_.unified + ".network"); });
  BestEffort([this] {
    KillAndRemove(paths_.unified);
    for (const std::string& directory : paths_.Distinct()) RemoveWithChildren(directory);
  });
}

void Cgroup::Make(uid_t agent_uid) const {
  for (const std::string& directory : paths_.Distinct()) MakeDirectories(directory, 0755);
  Check(chown(paths_.unified.c_str(), agent_uid, agent_uid), "cannot delegate {}", paths_.unified);
}

void Cgroup::Set(const std::string& directory, const char* file, const std::string& value,
                 bool optional) {
  if (std::exchange(written_[file], value) == value) return;
  const Path path = Path(directory) / file;
  if (!optional || exists(path)) WriteFile(path, value);
}

void Cgroup::SetLimits(const Limits& limits, CpuClass cpu_class) {
  const std::string memory = std::to_string(limits.memory_bytes);
  const auto quota = static_cast<uint64_t>(limits.cpus * kPeriodMicroseconds);
  if (paths_.IsPureV2()) {
    Set(paths_.memory, "memory.max", memory);
    Set(paths_.memory, "memory.swap.max", "0", /*optional=*/true);
    Set(paths_.cpu, "cpu.max", fmt::format("{} {}", quota, kPeriodMicroseconds));
  } else {
    // The kernel refuses a memory limit that is above the limit for memory plus swap.
    constexpr const char* kWithSwap = "memory.memsw.limit_in_bytes";
    if (written_.contains(kWithSwap) && written_[kWithSwap] != memory) {
      Set(paths_.memory, kWithSwap, "-1", /*optional=*/true);
    }
    Set(paths_.memory, "memory.limit_in_bytes", memory);
    Set(paths_.memory, kWithSwap, memory, /*optional=*/true);
    try {
      Set(paths_.cpu, "cpu.cfs_quota_us", std::to_string(quota));
    } catch (const Error& error) {
      // Cgroup v1 refuses a quota that is above an ancestor's. The ancestor's quota then applies.
      if (error.error_number() != EINVAL) throw;
      Set(paths_.cpu, "cpu.cfs_quota_us", "-1");
    }
  }
  Set(paths_.cpu, "cpu.idle", cpu_class == CpuClass::kBestEffort ? "1" : "0");
  Set(paths_.pids, "pids.max", std::to_string(limits.pids));
}

std::vector<Fd> Cgroup::OpenForAgent() const {
  std::vector<Fd> files;
  files.push_back(Open(paths_.unified, O_PATH | O_DIRECTORY));
  files.push_back(
      Open(Path(paths_.memory) / (paths_.IsPureV2() ? "memory.events" : "memory.oom_control"),
           O_RDONLY));
  files.push_back(Open(Path(paths_.pids) / "pids.events", O_RDONLY));
  files.push_back(Open(Path(paths_.memory) / "memory.stat", O_RDONLY));
  for (const std::string& directory : paths_.Distinct()) {
    if (directory != paths_.unified) files.push_back(Open(Path(directory) / "tasks", O_WRONLY));
  }
  return files;
}

Path Cgroup::ForNetwork() const {
  Path cgroup = paths_.unified + ".network";
  MakeDirectories(cgroup, 0755);
  return cgroup;
}

bool Cgroup::HasMetMemoryLimit() const {
  const Path memory = paths_.memory;
  if (paths_.IsPureV2()) return FindCount(ReadFile(memory / "memory.events"), "oom") != 0U;
  const std::string counter =
      exists(memory / "memory.memsw.limit_in_bytes") ? "memory.memsw." : "memory.";
  const auto read = [&](const char* name) {
    return std::stoull(ReadFile(memory / (counter + name)));
  };
  return read("max_usage_in_bytes") + kLargestRefusedCharge >= read("limit_in_bytes");
}

bool Cgroup::HasNetwork() const {
  const auto events = ReadFileIfExists(paths_.unified + ".network/cgroup.events");
  return FindCount(events.value_or(""), "populated") == 1U;
}

uint64_t Cgroup::UnwrittenBytes() const {
  const std::string counts = ReadFile(paths_.memory + "/memory.stat");
  const std::string prefix = paths_.IsPureV2() ? "file_" : "";
  return FindCount(counts, prefix + "dirty").value_or(0) +
         FindCount(counts, prefix + "writeback").value_or(0);
}

void Cgroup::KillAll() const { WriteFile(paths_.unified + "/cgroup.kill", "1"); }

bool Cgroup::frozen() const { return ReadFile(paths_.unified + "/cgroup.freeze") == "1\n"; }

void Cgroup::Freeze() const {
  WriteFile(paths_.unified + "/cgroup.freeze", "1");
  if (AwaitEvent(paths_.unified, "frozen", 1)) return;
  Thaw();
  Fail(ErrorKind::kUnavailable, "a process in the sandbox is stuck in the kernel; try again later");
}

void Cgroup::Thaw() const {
  if (paths_.IsPureV2()) BestEffort([this] { WriteFile(paths_.memory + "/memory.swap.max", "0"); });
  WriteFile(paths_.unified + "/cgroup.freeze", "0");
}

void Cgroup::Reclaim() const {
  // These writes fail if they free less than was asked for, or if the kernel lacks the file.
  if (paths_.IsPureV2()) {
    BestEffort([this] { WriteFile(paths_.memory + "/memory.swap.max", "max"); });
    BestEffort([this] {
      WriteFile(paths_.memory + "/memory.reclaim", ReadFile(paths_.memory + "/memory.current"));
    });
  } else {
    BestEffort([this] { WriteFile(paths_.memory + "/memory.force_empty", "1"); });
  }
}

}  // namespace dsec
