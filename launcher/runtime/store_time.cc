#include "launcher/runtime/store_time.h"

namespace dsec {
namespace {

// Every cold start waits for the store a little, so a shorter wait than this is normal.
constexpr Duration kUsualWait{500};
// A timeout at most doubles, but a short one may grow by this much.
constexpr Duration kLongExtension = std::chrono::minutes(1);
constexpr Duration kSmallestExtension{20};

bool IsSignificant(Duration wait, Duration duration) {
  return wait > duration / 2 || (wait > duration / 10 && wait > kUsualWait);
}

// Answers an overdue command, whose timeout has been extended by `so_far`.
agent::Extend NextExtension(const StartedCommand& command, const Machine& machine, Duration timeout,
                            Duration so_far) {
  const int64_t began = command.unix_milliseconds;
  const auto lost = StoreTime::Of(command, machine.CheckReads({began, began}));
  const Duration total = std::min(lost.waited, std::max(timeout, kLongExtension));
  if (!IsSignificant(total, timeout) || total < so_far + kSmallestExtension ||
      lost.Excuses(timeout + so_far)) {
    return {.last = true};
  }
  return {.milliseconds = total.count()};
}

}  // namespace

// Two measures overstate the wait: the daemon's includes other sandboxes that read the same layers,
// and the stall time includes the sandbox's own disk. The smaller one is close to the truth.
StoreTime StoreTime::Of(const StartedCommand& command, const ReadReport& reads) {
  const Duration stalled = Duration(UnixMilliseconds() - command.unix_milliseconds) -
                           std::chrono::floor<Duration>(command.unstalled->load());
  const Duration waited = std::clamp(stalled, Duration(0), reads.waited);
  return {waited, std::min(waited, reads.troubled)};
}

bool StoreTime::Excuses(Duration duration) const { return IsSignificant(troubled, duration); }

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
        next = NextExtension(overdue->started(), overdue->machine(), timeout,
                             Duration(extend.milliseconds));
      });
      WatchTimeout(workers, overdue, timeout, next);
    });
  });
}

}  // namespace dsec
