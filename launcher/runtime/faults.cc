#include "launcher/runtime/faults.h"

#include "launcher/runtime/timestamps.h"

namespace dsec {
namespace {

ReadReport Examine(const Machine& machine, const ReadPeriod& period) {
  ReadReport report = machine.CheckReads(period);
  try {
    if (!report.has_layers) Fail("the dsecfsd that served the sandbox's layers has ended");
    machine.CheckDiskAndNetwork();
  } catch (const Error& error) {
    // If a system call failed, such as for lack of descriptors, the machine itself may be healthy.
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
    checked_until_ = ParseTimestamp(record.at("time"));
}

std::optional<std::string> PlatformFaults::Poll(const Machine& machine) {
  std::unique_lock lock(mutex_);
  const int64_t since = checked_until_;
  lock.unlock();
  const int64_t now = UnixMilliseconds();
  std::optional<std::string> failure = Examine(machine, {since, now}).failure;
  lock.lock();
  // If a command has ended meanwhile, its result has already reported the failure.
  if (checked_until_ != since) return {};
  checked_until_ = now;
  if (failure) unreported_ = failure;
  return failure;
}

ReadReport PlatformFaults::Settle(const Machine& machine, int64_t began_unix_milliseconds) {
  std::unique_lock lock(mutex_);
  const int64_t since = std::min(checked_until_, began_unix_milliseconds);
  lock.unlock();
  const int64_t now = UnixMilliseconds();
  ReadReport report = Examine(machine, {since, began_unix_milliseconds});
  lock.lock();
  // The daemon records a failure before the reader sees it, possibly in this same millisecond. Skip
  // that millisecond, so that the failure is not reported twice.
  checked_until_ = std::max(checked_until_, report.failure ? now + 1 : now);
  if (auto earlier = std::exchange(unreported_, {}); !report.failure)
    report.failure = std::move(earlier);
  return report;
}

void PlatformFaults::SkipToNow() {
  const std::scoped_lock lock(mutex_);
  checked_until_ = UnixMilliseconds();
}

}  // namespace dsec
