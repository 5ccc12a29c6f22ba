// Keeps the time that a command loses to the store from counting against it.
//
// If the store is healthy, the command gets that time back, so reading much cannot change its
// outcome. If the store is failing or slow, a command that runs out of time ends in `failure`.
#pragma once

#include "base/thread_pool.h"
#include "launcher/runtime/execution.h"

namespace dsec {

struct StoreTime {
  // The command's wait for the store, and the part of that in which the store was in trouble.
  Duration waited{};
  Duration troubled{};

  static StoreTime Of(const StartedCommand& command, const ReadReport& reads);

  // Whether the store's trouble took a significant part of `duration`.
  bool Excuses(Duration duration) const;
};

// Sends `extend`, and then extends the command's timeout each time that it is due, for as long as
// the command has more time to get back. It does not block.
void WatchTimeout(ThreadPool& workers, const std::shared_ptr<Execution>& execution,
                  Duration timeout, agent::Extend extend = {});

}  // namespace dsec
