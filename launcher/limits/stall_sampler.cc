#include "launcher/limits/stall_sampler.h"

#include <algorithm>
#include <cctype>
#include <ctime>
#include <filesystem>
#include <optional>

#include "base/error.h"
#include "base/files.h"
#include "base/process.h"
#include "base/text.h"
#include "base/thread_pool.h"

namespace dsec {
namespace {

constexpr Duration kSampleInterval{20};
// Longer than a read of a local disk, and much shorter than a wait for a store that is in trouble.
constexpr Duration kBriefStall{50};
constexpr int kPausePerWork = 4;
// A sandbox with more threads than this is sampled less often, so that it does not slow the rest.
constexpr int64_t kThreadsPerRound = 64;

std::chrono::nanoseconds ProcessorTimeOfThisThread() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

// Returns the number of the sleep in which `thread` waits for a read, if it does.
std::optional<uint64_t> FindStall(const Path& thread) {
  std::optional<uint64_t> sleep;
  BestEffort([&] {
    const std::string line = ReadFile(thread / "stat");
    if (line.at(line.rfind(')') + 2) == 'D' && MayWaitForLayer(thread))
      sleep = CountSleeps(ReadFile(thread / "status"));
  });
  return sleep;
}

}  // namespace

// Processes and cgroups may end while they are listed.
std::vector<Path> ThreadsInCgroup(const Path& cgroup) {
  std::vector<Path> threads;
  BestEffort([&] {
    const std::string ids = ReadFile(cgroup / "cgroup.threads");
    for (const std::string_view id : Split(ids, '\n')) {
      if (!id.empty()) threads.push_back(Path("/proc") / id / "task" / id);
    }
    for (const auto& child : std::filesystem::directory_iterator(cgroup)) {
      if (child.is_directory())
        std::ranges::move(ThreadsInCgroup(child), std::back_inserter(threads));
    }
  });
  return threads;
}

std::vector<Path> ThreadsInProc(const Path& proc) {
  std::vector<Path> threads;
  BestEffort([&] {
    for (const std::string& name : ListDirectory(proc)) {
      if (std::isdigit(name[0]) == 0) continue;
      BestEffort([&] {
        for (const std::string& id : ListDirectory(proc / name / "task"))
          threads.push_back(proc / name / "task" / id);
      });
    }
  });
  return threads;
}

StallSampler::StallSampler() : thread_([this](const std::stop_token& stop) { Run(stop); }) {}

Cleanup StallSampler::Watch(ListThreads list_threads, std::function<Path()> find_place,
                            std::shared_ptr<SampledTime> time) {
  const std::scoped_lock lock(mutex_);
  entries_[++last_number_] = {list_threads, std::move(find_place), std::move(time), Clock::now()};
  has_entries_.notify_one();
  return Cleanup([this, number = last_number_] {
    const std::scoped_lock relock(mutex_);
    entries_.erase(number);
  });
}

void StallSampler::Run(const std::stop_token& stop) {
  std::chrono::nanoseconds work{};
  while (!stop.stop_requested()) {
    {
      std::unique_lock lock(mutex_);
      has_entries_.wait(lock, stop, [this] { return !entries_.empty(); });
    }
    const std::chrono::nanoseconds before = ProcessorTimeOfThisThread();
    for (int64_t pauses = kPausePerWork * work / kSampleInterval; pauses >= 0; --pauses) {
      SleepUnlessStopped(kSampleInterval, stop);
      LookAgainAtStalls();
    }
    BestEffort([this] { SampleAll(); });
    work = ProcessorTimeOfThisThread() - before;
  }
}

void StallSampler::SampleAll() {
  std::unique_lock lock(mutex_);
  const uint64_t last = last_number_;
  for (auto next = entries_.begin(); next != entries_.end() && next->first <= last;) {
    const uint64_t number = next->first;
    Entry& entry = next->second;
    if (entry.rounds_to_skip-- == 0) {
      const Path place = entry.find_place();
      const ListThreads list_threads = entry.list_threads;
      lock.unlock();
      const std::vector<Path> threads = place.empty() ? std::vector<Path>() : list_threads(place);
      std::map<Path, uint64_t> stalled;
      for (const Path& thread : threads) {
        if (const auto sleep = FindStall(thread)) stalled[thread] = *sleep;
      }
      LookAgainAtStalls();
      lock.lock();
      if (entries_.contains(number)) {
        const Clock::time_point earlier = std::exchange(entry.sampled, Clock::now());
        const Clock::duration span = entry.sampled - earlier;
        if (stalled.empty()) {
          entry.time->unstalled = entry.time->unstalled.load() + span;
        } else {
          stalls_.push_back({std::move(stalled), entry.sampled, span, entry.time});
        }
        entry.rounds_to_skip = std::ssize(threads) / kThreadsPerRound;
      }
    }
    next = entries_.upper_bound(number);
  }
}

// A stack does not say whose page a thread waits for, but the length of the wait does.
void StallSampler::LookAgainAtStalls() {
  const auto lasts = [](const auto& sleep) { return FindStall(sleep.first) == sleep.second; };
  while (!stalls_.empty() && stalls_.front().found + kBriefStall <= Clock::now()) {
    const Stall& stall = stalls_.front();
    if (std::ranges::none_of(stall.sleeps_by_thread, lasts))
      stall.time->briefly_stalled = stall.time->briefly_stalled.load() + stall.span;
    stalls_.pop_front();
  }
}

}  // namespace dsec
