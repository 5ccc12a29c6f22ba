#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace dsec {

// Runs tasks in the order given, on threads that start as they are needed. Few of them outlive a
// burst. Safe for concurrent use, also from its own tasks.
class ThreadPool {
 public:
  explicit ThreadPool(size_t max_threads) : max_threads_(max_threads) {}
  // Finishes every task first.
  ~ThreadPool();

  // `task` must not throw. If no thread can be started and the pool has none, this waits for one.
  void Run(std::function<void()> task);
  // Returns when no task is waiting or running.
  void AwaitIdle();

 private:
  void Work();
  void Retire(std::unique_lock<std::mutex>& lock);

  const size_t max_threads_;

  std::mutex mutex_;  // Guards all below.
  std::condition_variable work_arrived_;
  std::condition_variable all_idle_;
  std::deque<std::function<void()>> tasks_;
  std::vector<std::thread> threads_;
  std::thread retired_;  // The last to end, which joins the one before it.
  size_t idle_ = 0;
  bool stopping_ = false;
};

// Calls `task` with each index below `count`, on up to `max_threads` threads, the caller's among
// them. After a task throws no more begin, and the error of the lowest index is thrown.
void ParallelFor(size_t count, size_t max_threads, const std::function<void(size_t)>& task);

void SleepUnlessStopped(std::chrono::nanoseconds pause, const std::stop_token& stop);

}  // namespace dsec
