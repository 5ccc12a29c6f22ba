// Measures how long the readers of a layer have waited for a store.
#pragma once

#include <cstdint>
#include <mutex>
#include <vector>

#include "base/units.h"

namespace dsec {

// Records the periods in which at least one read of a layer was waiting. Safe for concurrent use.
class WaitHistory {
 public:
  using Time = std::chrono::time_point<std::chrono::system_clock>;

  void Begin(Time now);
  void End(Time now);

  // Returns how much of the time from `since` to `now` was spent waiting. Old periods are merged,
  // so the result may be too high, but is never too low.
  Duration WaitedSince(Time since, Time now) const;

 private:
  // `waited` is the waiting time between the end of the previous interval and `end`.
  struct Interval {
    Time end;
    Time::duration waited{};
  };

  mutable std::mutex mutex_;  // Guards all below.
  std::vector<Interval> intervals_;
  size_t waiting_ = 0;
  Time waiting_since_;
};

}  // namespace dsec
