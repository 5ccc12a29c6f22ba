#include "launcher/runtime/admission.h"

#include "base/files.h"
#include "base/text.h"
#include "launcher/limits/cgroup_tree.h"
#include "launcher/limits/disk_image.h"

namespace dsec {
namespace {

constexpr Duration kShortageCheckInterval{200};
constexpr const char* kDrainedFile = "drained";

uint64_t MachineMemory(std::string_view name) {
  return FindCount(ReadFile("/proc/meminfo"), name).value_or(0) * kKiB;
}

// Reads the cgroup's v2 file or, if that is absent, its v1 file. Returns nothing for "max".
std::optional<uint64_t> ReadNumber(const Path& cgroup, const char* v2, const char* v1) {
  auto text = ReadFileIfExists(cgroup / v2);
  if (!text) text = ReadFileIfExists(cgroup / v1);
  if (!text || Trim(*text) == "max") return {};
  return std::stoull(*text);
}

// Returns the cgroup's memory use without the page cache, which the kernel can drop.
uint64_t UnreclaimableBytes(const Path& cgroup) {
  const std::string counts = ReadFile(cgroup / "memory.stat");
  uint64_t held = ReadNumber(cgroup, "memory.current", "memory.usage_in_bytes").value_or(0);
  for (const std::string name : {"active_file", "inactive_file"}) {
    const auto cached =
        FindCount(counts, "total_" + name).value_or(FindCount(counts, name).value_or(0));
    held -= std::min(held, cached);
  }
  return held;
}

}  // namespace

Admission::Admission(AdmissionOptions options, Path directory,
                     const std::optional<std::string>& cgroup_parent)
    : options_(options),
      directory_(std::move(directory)),
      memory_bytes_(MachineMemory("MemTotal:")),
      drained_(exists(directory_ / kDrainedFile)) {
  for (Path cgroup = OwnCgroup(cgroup_parent).memory; exists(cgroup / "memory.stat");
       cgroup = cgroup.parent_path()) {
    const auto limit = ReadNumber(cgroup, "memory.max", "memory.limit_in_bytes");
    if (!limit || *limit >= memory_bytes_) continue;
    memory_bytes_ = *limit;
    tightest_cgroup_ = cgroup;
  }
  capacity_ = {options_.max_sandboxes,
               static_cast<uint64_t>(static_cast<double>(memory_bytes_) * options_.overcommit)};
}

std::optional<std::string> Admission::FindShortage() const {
  uint64_t available = MachineMemory("MemAvailable:");
  if (!tightest_cgroup_.empty()) {
    available = std::min(
        available, memory_bytes_ - std::min(memory_bytes_, UnreclaimableBytes(tightest_cgroup_)));
  }
  if (available < options_.memory_reserve) {
    return fmt::format("the node is short of memory: {} is available, and memory_reserve is {}",
                       FormatSize(available), FormatSize(options_.memory_reserve));
  }
  if (const DiskRoom room = RoomOn(directory_); room.free < 2 * room.reserve) {
    return fmt::format("the node's disk has only {} free", FormatSize(room.free));
  }
  return {};
}

Cleanup Admission::Promise(NodeLoad more) {
  if (more.memory_bytes > capacity_.memory_bytes) {
    Fail(ErrorKind::kUsage, "this node can never promise {} of memory; ask for at most {}",
         FormatSize(more.memory_bytes), FormatSize(capacity_.memory_bytes));
  }
  const std::scoped_lock lock(mutex_);
  if (more.sandboxes > 0 && drained_) {
    Fail(ErrorKind::kUnavailable,
         "the node is drained; to let it accept sandboxes again, run `dsec drain NODE --undo`");
  }
  if (more.sandboxes > 0 && promised_.sandboxes + more.sandboxes > capacity_.sandboxes) {
    Fail(ErrorKind::kUnavailable, "the node is full: max_sandboxes is {}", capacity_.sandboxes);
  }
  if (promised_.memory_bytes + more.memory_bytes > capacity_.memory_bytes) {
    Fail(ErrorKind::kUnavailable,
         "the node is full: it has promised {} of memory, and overcommit allows {}",
         FormatSize(promised_.memory_bytes), FormatSize(capacity_.memory_bytes));
  }
  if (Clock::now() >= next_check_) {
    shortage_ = FindShortage();
    next_check_ = Clock::now() + kShortageCheckInterval;
  }
  if (shortage_) Fail(ErrorKind::kUnavailable, "{}", *shortage_);
  return Add(more);
}

Cleanup Admission::ReserveUnchecked(NodeLoad more) {
  const std::scoped_lock lock(mutex_);
  return Add(more);
}

Cleanup Admission::Add(NodeLoad more) {
  promised_ = promised_ + more;
  ++changes_;
  return Cleanup([this, more] {
    const std::scoped_lock lock(mutex_);
    promised_ = promised_ - more;
  });
}

void Admission::SetDrained(bool drained) {
  const std::scoped_lock lock(mutex_);
  drained ? WriteFile(directory_ / kDrainedFile, "") : RemoveTree(directory_ / kDrainedFile);
  drained_ = drained;
  ++changes_;
}

bool Admission::drained() const {
  const std::scoped_lock lock(mutex_);
  return drained_;
}

uint64_t Admission::changes() const {
  const std::scoped_lock lock(mutex_);
  return changes_;
}

NodeLoad Admission::promised() const {
  const std::scoped_lock lock(mutex_);
  return promised_;
}

}  // namespace dsec
