#include "fs/fetch/wait_history.h"

#include <algorithm>

namespace dsec {
namespace {

constexpr size_t kMaxIntervals = 512;

}  // namespace

void WaitHistory::Begin(Time now) {
  const std::scoped_lock lock(mutex_);
  if (waiting_++ == 0) waiting_since_ = now;
}

void WaitHistory::End(Time now) {
  const std::scoped_lock lock(mutex_);
  if (--waiting_ > 0) return;
  intervals_.push_back({now, now - waiting_since_});
  if (intervals_.size() < kMaxIntervals) return;
  // Merge the older half of the intervals in pairs.
  constexpr size_t kPairs = kMaxIntervals / 4;
  for (size_t i = 0; i < kPairs; ++i) {
    const Interval& second = intervals_[2 * i + 1];
    intervals_[i] = {second.end, intervals_[2 * i].waited + second.waited};
  }
  intervals_.erase(intervals_.begin() + kPairs, intervals_.begin() + 2 * kPairs);
}

Duration WaitHistory::WaitedSince(Time since, Time now) const {
  const std::scoped_lock lock(mutex_);
  Time::duration waited{};
  if (waiting_ > 0 && now > since) waited = now - std::max(since, waiting_since_);
  for (auto last = intervals_.rbegin(); last != intervals_.rend() && last->end > since; ++last) {
    waited += std::min(last->waited, last->end - since);
  }
  return std::chrono::ceil<Duration>(waited);
}

}  // namespace dsec
