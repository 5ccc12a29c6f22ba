#include "launcher/limits/store_time.h"

#include <algorithm>

#include "base/error.h"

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

}  // namespace

// Two measures overstate the wait: the daemon's includes other sandboxes that read the same layers,
// and the stall time includes reads that need no store. The smaller one is close to the truth.
StoreTime StoreTime::Of(int64_t began_unix_milliseconds, const SampledTime& sampled,
                        const ReadReport& reads) {
  const Duration stalled = Duration(UnixMilliseconds() - began_unix_milliseconds) -
                           std::chrono::floor<Duration>(sampled.unstalled.load());
  // A store in trouble ends no wait soon, so brief stalls are no part of its trouble.
  const auto brief = std::chrono::floor<Duration>(sampled.briefly_stalled.load());
  const Duration waited =
      std::clamp(stalled - std::min(brief, reads.troubled), Duration(0), reads.waited);
  return {waited, std::clamp(stalled - brief, Duration(0), std::min(waited, reads.troubled))};
}

std::optional<Duration> StoreTime::NextExtension(Duration timeout, Duration so_far) const {
  const Duration total = std::min(waited, std::max(timeout, kLongExtension));
  if (!IsSignificant(total, timeout) || total < so_far + kSmallestExtension ||
      IsSignificant(troubled, timeout + so_far)) {
    return std::nullopt;
  }
  return total;
}

void StoreTime::CheckTimeout(std::chrono::microseconds duration) const {
  if (!IsSignificant(troubled, std::chrono::floor<Duration>(duration))) return;
  using Seconds = std::chrono::duration<double>;
  Fail("the command ran out of time, but had waited for the store for {:.3g} of its {:.3g} s",
       std::min<Seconds>(waited, duration).count(), Seconds(duration).count());
}

}  // namespace dsec
