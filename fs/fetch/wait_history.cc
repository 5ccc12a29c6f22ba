#include "fs/fetch/wait_history.h"

#include <algorithm>

namespace dsec {
namespace {

constexpr size_t kMostStretches = 512;

}  // namespace

void WaitHistory::Begin(Time now) {
  const std::scoped_lock lock(mutex_);
  if (waiting_++ == 0) waiting_since_ = now;
}

void WaitHistory::End(Time now) {
  const std::scoped_lock lock(mutex_);
  if (--waiting_ > 0) return;
  stretches_.push_back({now, now - waiting_since_});
  if (stretches_.size() < kMostStretches) return;
  // The older half is joined in pairs.
  constexpr size_t kPairs = kMostStretches / 4;
  for (size_t i = 0; i < kPairs; ++i) {
    const Stretch& second = stretches_[2 * i + 1];
    stretches_[i] = {second.end, stretches_[2 * i].waited + second.waited};
  }
  stretches_.erase(stretches_.begin() + kPairs, stretches_.begin() + 2 * kPairs);
}

Duration WaitHistory::WaitedSince(Time since, Time now) const {
  const std::scoped_lock lock(mutex_);
  Time::duration waited{};
  if (waiting_ > 0 && now > since) waited = now - std::max(since, waiting_since_);
  for (auto last = stretches_.rbegin(); last != stretches_.rend() && last->end > since; ++last) {
    waited += std::min(last->waited, last->end - since);
  }
  return std::chrono::ceil<Duration>(waited);
}

}  // namespace dsec
