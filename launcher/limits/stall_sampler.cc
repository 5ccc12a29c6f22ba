#include "launcher/limits/stall_sampler.h"

#include <algorithm>
#include <ctime>
#include <filesystem>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "base/thread_pool.h"

namespace dsec {
namespace {

constexpr Duration kSampleInterval{20};
constexpr int kPausePerWork = 4;
// A sandbox with more threads than this is sampled less often, so that it does not slow the rest.
constexpr int64_t kThreadsPerRound = 64;

std::chrono::nanoseconds ProcessorTimeOfThisThread() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

// Threads and cgroups come and go meanwhile, and then count as not stalled.
bool HasStalledThread(const Path& cgroup, int64_t& threads_seen) {
  bool found = false;
  BestEffort([&] {
    const std::string threads = ReadFile(cgroup / "cgroup.threads");
    for (const std::string_view thread : Split(threads, '\n')) {
      if (found || thread.empty()) continue;
      ++threads_seen;
      BestEffort([&] {
        const std::string line = ReadFile(Path("/proc") / thread / "task" / thread / "stat");
        found = line.at(line.rfind(')') + 2) == 'D';
      });
    }
    for (const auto& child : std::filesystem::directory_iterator(cgroup)) {
      found = found || (child.is_directory() && HasStalledThread(child, threads_seen));
    }
  });
  return found;
}

}  // namespace

StallSampler::StallSampler() : thread_([this](const std::stop_token& stop) { Run(stop); }) {}

Cleanup StallSampler::Watch(std::function<Path()> find_cgroup,
                            std::shared_ptr<UnstalledTime> time) {
  const std::scoped_lock lock(mutex_);
  entries_[++last_number_] = {std::move(find_cgroup), std::move(time), Clock::now()};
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
    SleepUnlessStopped(std::max<std::chrono::nanoseconds>(kSampleInterval, kPausePerWork * work),
                       stop);
    const std::chrono::nanoseconds before = ProcessorTimeOfThisThread();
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
      const Path cgroup = entry.find_cgroup();
      lock.unlock();
      int64_t threads = 0;
      const bool stalled = !cgroup.empty() && HasStalledThread(cgroup, threads);
      lock.lock();
      if (entries_.contains(number)) {
        const Clock::time_point earlier = std::exchange(entry.sampled, Clock::now());
        if (!stalled) *entry.time = entry.time->load() + (entry.sampled - earlier);
        entry.rounds_to_skip = threads / kThreadsPerRound;
      }
    }
    next = entries_.upper_bound(number);
  }
}

}  // namespace dsec
