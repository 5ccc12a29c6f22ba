#include "launcher/runtime/timeout_watch.h"

#include "launcher/limits/store_time.h"

namespace dsec {

void WatchTimeout(ThreadPool& workers, const std::shared_ptr<Execution>& execution,
                  Duration timeout, agent::Extend extend) {
  extend.job = execution->number();
  if (extend.last) return execution->Tell(extend);
  const std::weak_ptr weak = execution;
  execution->machine().agent()->Ask(extend, [=, &workers](const agent::Response& response) {
    if (response.problem || response.reply != EncodeFields(true)) return;
    workers.Run([=, &workers] {
      const std::shared_ptr<Execution> overdue = weak.lock();
      if (!overdue) return;
      agent::Extend next{.last = true};
      BestEffort([&] {
        const int64_t began = overdue->started().unix_milliseconds;
        const auto lost = StoreTime::Of(began, *overdue->started().sampled,
                                        overdue->machine().CheckReads({began, began}));
        if (const auto total = lost.NextExtension(timeout, Duration(extend.milliseconds)))
          next = {.milliseconds = total->count()};
      });
      WatchTimeout(workers, overdue, timeout, next);
    });
  });
}

}  // namespace dsec
