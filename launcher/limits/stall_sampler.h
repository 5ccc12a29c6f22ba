// Measures how long sandboxes are held up by reads, by looking at their threads.
//
// A cgroup's io.pressure will not do. It is a mean over processors, so it shows only a fraction of
// the wait of a process that wakes on a different processor each time.
#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "base/cleanup.h"
#include "base/fd.h"
#include "base/units.h"

namespace dsec {

// Both leave out time that was not sampled.
struct SampledTime {
  // No thread was found waiting for a read.
  std::atomic<Clock::duration> unstalled{};
  // Threads were, but all of their waits ended soon, as those for the sandbox's own disk do.
  std::atomic<Clock::duration> briefly_stalled{};
};

// These return the directories, under some /proc, of the threads in a v2 cgroup and below it, or of
// all threads in a container's /proc.
std::vector<Path> ThreadsInCgroup(const Path& cgroup);
std::vector<Path> ThreadsInProc(const Path& proc);

// Uses at most a fifth of a processor, so it samples less often on a full node. Safe for concurrent
// use.
class StallSampler {
 public:
  StallSampler();

  using ListThreads = std::vector<Path> (*)(const Path&);
  // Adds to `time` while the result lives. `find_place` returns the argument for `list_threads`, or
  // an empty path if the sandbox has no threads at the moment. It may not block.
  [[nodiscard]] Cleanup Watch(ListThreads list_threads, std::function<Path()> find_place,
                              std::shared_ptr<SampledTime> time);

 private:
  struct Entry {
    ListThreads list_threads;
    std::function<Path()> find_place;
    std::shared_ptr<SampledTime> time;
    Clock::time_point sampled;
    int64_t rounds_to_skip = 0;
  };

  // A sample that found threads waiting, and stands for `span`.
  struct Stall {
    std::map<Path, uint64_t> sleeps_by_thread;
    Clock::time_point found;
    Clock::duration span;
    std::shared_ptr<SampledTime> time;
  };

  void Run(const std::stop_token& stop);
  void SampleAll();
  void LookAgainAtStalls();

  std::deque<Stall> stalls_;  // Oldest first. Only `thread_` uses it.

  std::mutex mutex_;  // Guards the three members below.
  std::condition_variable_any has_entries_;
  uint64_t last_number_ = 0;
  std::map<uint64_t, Entry> entries_;

  std::jthread thread_;
};

}  // namespace dsec
