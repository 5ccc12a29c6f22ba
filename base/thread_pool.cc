#include "base/thread_pool.h"

#include <algorithm>
#include <atomic>
#include <utility>
#include "base/error.h"

namespace dsec {
namespace {

// Idle threads take tasks in turn, so each eventually fills its own stack and allocator cache. This
// limit bounds that memory.
constexpr size_t kMaxIdleThreads = 64;
constexpr std::chrono::milliseconds kWaitForThread{10};

}  // namespace

void ThreadPool::AwaitIdle() {
  std::unique_lock lock(mutex_);
  all_idle_.wait(lock, [this] { return tasks_.empty() && idle_ == threads_.size(); });
}

ThreadPool::~ThreadPool() {
  AwaitIdle();
  std::unique_lock lock(mutex_);
  stopping_ = true;
  lock.unlock();
  work_arrived_.notify_all();
  for (std::thread& thread : threads_) thread.join();
  if (retired_.joinable()) retired_.join();
}

void ThreadPool::Run(std::function<void()> task) {
  std::unique_lock lock(mutex_);
  tasks_.push_back(std::move(task));
  while (tasks_.size() > idle_ && threads_.size() < max_threads_) {
    if (BestEffort([this] { threads_.emplace_back([this] { Work(); }); })) {
      ++idle_;
      continue;
    }
    // The system refuses new threads. The existing ones will run the task.
    if (!threads_.empty()) break;
    lock.unlock();
    std::this_thread::sleep_for(kWaitForThread);
    lock.lock();
  }
  lock.unlock();
  work_arrived_.notify_one();
}

void ThreadPool::Work() {
  std::unique_lock lock(mutex_);
  for (;;) {
    work_arrived_.wait(lock, [this] { return stopping_ || !tasks_.empty(); });
    if (tasks_.empty()) return;
    std::function<void()> task = std::move(tasks_.front());
    tasks_.pop_front();
    --idle_;
    lock.unlock();
    task();
    // The destructors of the task's captures may call Run(), so they run without the lock.
    task = nullptr;
    lock.lock();
    if (idle_ >= kMaxIdleThreads + tasks_.size()) break;
    if (++idle_ == threads_.size()) all_idle_.notify_all();
  }
  Retire(lock);
}

void ThreadPool::Retire(std::unique_lock<std::mutex>& lock) {
  const auto self = std::ranges::find(threads_, std::this_thread::get_id(), &std::thread::get_id);
  std::thread previous = std::exchange(retired_, std::move(*self));
  threads_.erase(self);
  if (idle_ == threads_.size()) all_idle_.notify_all();
  lock.unlock();
  if (previous.joinable()) previous.join();
}

void ParallelFor(size_t count, size_t max_threads, const std::function<void(size_t)>& task) {
  std::atomic<size_t> next = 0;
  std::mutex mutex;
  std::exception_ptr error;
  size_t error_index = count;
  const auto work = [&] {
    for (size_t index = next++; index < count; index = next++) {
      try {
        task(index);
      } catch (...) {
        next = count;
        const std::scoped_lock lock(mutex);
        if (index < error_index) {
          error_index = index;
          error = std::current_exception();
        }
      }
    }
  };
  {
    std::vector<std::jthread> others;
    // If the system refuses new threads, the work runs on fewer.
    BestEffort([&] {
      for (size_t i = 1; i < std::min(count, max_threads); ++i) others.emplace_back(work);
    });
    work();
  }
  if (error) std::rethrow_exception(error);
}

void SleepUnlessStopped(std::chrono::nanoseconds pause, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, pause, [] { return false; });
}

}  // namespace dsec
