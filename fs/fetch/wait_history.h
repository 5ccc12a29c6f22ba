#pragma once

#include <cstdint>
#include <mutex>
#include <vector>

#include "base/units.h"

namespace dsec {

// When at least one read of a layer was waiting for a store. Safe for concurrent use.
class WaitHistory {
 public:
  using Time = std::chrono::time_point<std::chrono::system_clock>;

  void Begin(Time now);
  void End(Time now);

  // Of the time from `since` to `now`. What lies far back is known roughly, and never as too
  // little.
  Duration WaitedSince(Time since, Time now) const;

 private:
  // There was this much waiting between the last one's end and its own.
  struct Stretch {
    Time end;
    Time::duration waited{};
  };

  mutable std::mutex mutex_;  // Guards all below.
  std::vector<Stretch> stretches_;
  size_t waiting_ = 0;
  Time waiting_since_;
};

}  // namespace dsec
