// Keeps the time that a command loses to the store from counting against it.
//
// If the store is healthy, the command gets that time back, so reading much cannot change its
// outcome. If the store is failing or slow, a command that runs out of time ends in `failure`.
#pragma once

#include "fs/client/read_report.h"
#include "launcher/limits/stall_sampler.h"

namespace dsec {

struct StoreTime {
  // The command's wait for the store, and the part of that in which the store was in trouble.
  Duration waited{};
  Duration troubled{};

  static StoreTime Of(int64_t began_unix_milliseconds, const SampledTime& sampled,
                      const ReadReport& reads);

  // For an overdue command whose timeout has been extended by `so_far`, returns the whole extension
  // that it is now due, or nothing if it gets no more.
  std::optional<Duration> NextExtension(Duration timeout, Duration so_far) const;
  // Throws if the store's trouble took a significant part of `duration`.
  void CheckTimeout(std::chrono::microseconds duration) const;
};

}  // namespace dsec
