#pragma once

#include <algorithm>
#include <mutex>
#include <thread>

#include "base/units.h"

namespace dsec {

// Holds threads to one rate between them. Safe for concurrent use.
class Pacer {
 public:
  explicit Pacer(uint64_t bytes_per_second)
      : bytes_per_second_(static_cast<double>(bytes_per_second)) {}

  // Returns when `bytes` would have crossed a link of that rate, after those that came before.
  void Pass(size_t bytes) {
    const std::chrono::duration<double> seconds(static_cast<double>(bytes) / bytes_per_second_);
    std::unique_lock lock(mutex_);
    const Clock::time_point until = busy_until_ =
        std::max(busy_until_, Clock::now() - kSlack) + std::chrono::ceil<Clock::duration>(seconds);
    lock.unlock();
    std::this_thread::sleep_until(until);
  }

 private:
  // A thread that wakes late may catch up by this much. Idle time saves up no more.
  static constexpr Duration kSlack{10};

  const double bytes_per_second_;
  std::mutex mutex_;
  Clock::time_point busy_until_;
};

}  // namespace dsec
