#include "fs/fetch/blocked_readers.h"

#include <algorithm>
#include <cctype>
#include <optional>
#include <thread>

#include "base/error.h"
#include "base/files.h"
#include "base/process.h"
#include "base/text.h"
#include "base/units.h"

namespace dsec {
namespace {

constexpr Duration kSampleInterval{50};
constexpr int kMinSamples = 2;
// On a busy node, a reader may wait long for a processor before it can go to sleep.
constexpr int kMaxSamples = 20;
// A thread may use this many context switches and clock ticks while going to sleep on a read.
constexpr uint64_t kMostSleeps = 3;
constexpr uint64_t kMostTicks = 1;

struct ThreadSample {
  bool runnable = false;
  uint64_t ticks = 0;
  uint64_t sleeps = 0;
};

// Returns nothing if the thread has ended, or is in a state other than the two of a page read:
// running (R) or uninterruptible sleep (D).
std::optional<ThreadSample> SampleThread(const Path& thread) {
  constexpr size_t kUserTicks = 11;
  constexpr size_t kSystemTicks = 12;
  std::optional<ThreadSample> sample;
  BestEffort([&] {
    const std::string line = ReadFile(thread / "stat");
    const auto fields = Split(std::string_view(line).substr(line.rfind(')') + 2), ' ');
    if (fields[0] != "D" && fields[0] != "R") return;
    const std::string status = ReadFile(thread / "status");
    // A sandbox's pid 1 is our agent. It wakes often, and on a busy node then waits long for a
    // processor, which must not look like a wait for a layer.
    const size_t pids_end = status.find('\n', status.find("\nNSpid:") + 1);
    if (fields[0] == "R" && std::string_view(status).substr(0, pids_end).ends_with("\t1")) return;
    sample = {fields[0] == "R",
              ParseCount(fields.at(kUserTicks), 0, INT64_MAX) +
                  ParseCount(fields.at(kSystemTicks), 0, INT64_MAX),
              CountSleeps(status)};
  });
  return sample;
}

struct Candidate {
  Path thread;
  uint64_t pid_namespace = 0;
  ThreadSample first;
  bool runnable = false;
};

std::vector<Candidate> FindCandidates() {
  const uint64_t own = PidNamespaceOf("self");
  std::vector<Candidate> candidates;
  for (const std::string& pid : ListDirectory("/proc")) {
    const uint64_t pid_namespace = std::isdigit(pid[0]) != 0 ? PidNamespaceOf(pid) : 0;
    if (pid_namespace == 0 || pid_namespace == own) continue;
    const Path threads = Path("/proc") / pid / "task";
    BestEffort([&] {
      for (const std::string& thread : ListDirectory(threads)) {
        if (const auto sample = SampleThread(threads / thread))
          candidates.push_back({threads / thread, pid_namespace, *sample});
      }
    });
  }
  return candidates;
}

}  // namespace

std::set<uint64_t> FindBlockedNamespaces() {
  std::vector<Candidate> candidates = FindCandidates();
  for (int samples = 1; !candidates.empty() && samples <= kMaxSamples; ++samples) {
    std::this_thread::sleep_for(kSampleInterval);
    std::vector<Candidate> still;
    for (Candidate& candidate : candidates) {
      const std::optional<ThreadSample> now = SampleThread(candidate.thread);
      if (!now || now->ticks > candidate.first.ticks + kMostTicks ||
          now->sleeps > candidate.first.sleeps + kMostSleeps) {
        continue;
      }
      candidate.runnable = now->runnable;
      still.push_back(std::move(candidate));
    }
    candidates = std::move(still);
    if (samples >= kMinSamples && std::ranges::none_of(candidates, &Candidate::runnable)) break;
  }
  std::set<uint64_t> namespaces;
  for (const Candidate& candidate : candidates) {
    if (candidate.runnable || MayWaitForLayer(candidate.thread))
      namespaces.insert(candidate.pid_namespace);
  }
  return namespaces;
}

}  // namespace dsec
