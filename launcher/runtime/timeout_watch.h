// Gives a command back the time that it waited for a healthy store.
#pragma once

#include "base/thread_pool.h"
#include "launcher/runtime/execution.h"

namespace dsec {

// Sends `extend`, and then extends the command's timeout each time that it is due, for as long as
// the command has more time to get back. It does not block.
void WatchTimeout(ThreadPool& workers, const std::shared_ptr<Execution>& execution,
                  Duration timeout, agent::Extend extend = {});

}  // namespace dsec
