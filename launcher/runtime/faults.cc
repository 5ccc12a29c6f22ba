#include "launcher/runtime/faults.h"

#include "launcher/runtime/timestamps.h"

namespace dsec {
namespace {

ReadReport Examine(const Machine& machine, const ReadPeriod& period) {
  ReadReport report = machine.CheckReads(period);
  try {
    if (!report.has_layers) Fail("the dsecfsd that served its layers has ended");
    machine.CheckParts();
  } catch (const Error& error) {
    // Being short of descriptors to look with is no verdict.
    if (error.error_number() == 0) machine.agent()->Close(error.what());
    throw;
  }
  return report;
}

}  // namespace

void PlatformFaults::Replay(const Json& record) {
  const Json& type = record.at("type");
  const std::scoped_lock lock(mutex_);
  if (type == "fault") unreported_ = record.at("reason");
  if (type == "result") unreported_.reset();
  if (type == "created" || type == "fault" || type == "result" || type == "resumed")
    looked_until_ = ParseTimestamp(record.at("time"));
}

std::optional<std::string> PlatformFaults::Look(const Machine& machine) {
  std::unique_lock lock(mutex_);
  const int64_t since = looked_until_;
  lock.unlock();
  const int64_t now = UnixMilliseconds();
  std::optional<std::string> failure = Examine(machine, {since, now}).failure;
  lock.lock();
  // A command that has ended meanwhile has reported it.
  if (looked_until_ != since) return {};
  looked_until_ = now;
  if (failure) unreported_ = failure;
  return failure;
}

ReadReport PlatformFaults::Settle(const Machine& machine, int64_t began_unix_milliseconds) {
  std::unique_lock lock(mutex_);
  const int64_t since = std::min(looked_until_, began_unix_milliseconds);
  lock.unlock();
  const int64_t now = UnixMilliseconds();
  ReadReport report = Examine(machine, {since, began_unix_milliseconds});
  lock.lock();
  // A failure is noted before its reader hears of it, which may be within one millisecond.
  looked_until_ = std::max(looked_until_, report.failure ? now + 1 : now);
  if (auto earlier = std::exchange(unreported_, {}); !report.failure)
    report.failure = std::move(earlier);
  return report;
}

void PlatformFaults::SkipToNow() {
  const std::scoped_lock lock(mutex_);
  looked_until_ = UnixMilliseconds();
}

}  // namespace dsec
