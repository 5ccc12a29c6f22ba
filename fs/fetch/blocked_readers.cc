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

constexpr Duration kBetweenLooks{50};
constexpr int kFewestLooks = 2;
// On a busy node, a reader may wait long for a processor before it can go to sleep.
constexpr int kMostLooks = 20;
// What going to sleep on a read may take.
constexpr uint64_t kMostSleeps = 3;
constexpr uint64_t kMostTicks = 1;

struct Look {
  bool runnable = false;
  uint64_t ticks = 0;
  uint64_t sleeps = 0;
};

// Nothing for a thread that has ended, or that sleeps in a way that no read of a page does.
std::optional<Look> LookAt(const Path& thread) {
  constexpr size_t kUserTicks = 11;
  constexpr size_t kSystemTicks = 12;
  constexpr std::string_view kSleeps = "\nvoluntary_ctxt_switches:";
  std::optional<Look> look;
  BestEffort([&] {
    const std::string line = ReadFile(thread / "stat");
    const auto fields = Split(std::string_view(line).substr(line.rfind(')') + 2), ' ');
    if (fields[0] != "D" && fields[0] != "R") return;
    const std::string status = ReadFile(thread / "status");
    look = {fields[0] == "R",
            ParseCount(fields.at(kUserTicks), 0, INT64_MAX) +
                ParseCount(fields.at(kSystemTicks), 0, INT64_MAX),
            std::stoull(status.substr(status.rfind(kSleeps) + kSleeps.size()))};
  });
  return look;
}

struct Candidate {
  Path thread;
  uint64_t pid_namespace = 0;
  Look first;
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
        if (const auto look = LookAt(threads / thread))
          candidates.push_back({threads / thread, pid_namespace, *look});
      }
    });
  }
  return candidates;
}

}  // namespace

std::set<uint64_t> FindBlockedNamespaces() {
  std::vector<Candidate> candidates = FindCandidates();
  for (int looks = 1; !candidates.empty() && looks <= kMostLooks; ++looks) {
    std::this_thread::sleep_for(kBetweenLooks);
    std::vector<Candidate> still;
    for (Candidate& candidate : candidates) {
      const std::optional<Look> now = LookAt(candidate.thread);
      if (!now || now->ticks > candidate.first.ticks + kMostTicks ||
          now->sleeps > candidate.first.sleeps + kMostSleeps) {
        continue;
      }
      candidate.runnable = now->runnable;
      still.push_back(std::move(candidate));
    }
    candidates = std::move(still);
    if (looks >= kFewestLooks && std::ranges::none_of(candidates, &Candidate::runnable)) break;
  }
  std::set<uint64_t> namespaces;
  for (const Candidate& candidate : candidates) namespaces.insert(candidate.pid_namespace);
  return namespaces;
}

}  // namespace dsec
