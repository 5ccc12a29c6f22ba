#include "launcher/runtime/quotas.h"

#include <atomic>

#include "launcher/http/server.h"

namespace dsec {
namespace {

void RequireRoom(const std::string& project, NodeLoad wanted, NodeLoad quota) {
  if (wanted.FitsIn(quota)) return;
  const std::string bound = wanted.sandboxes > quota.sandboxes
                                ? fmt::format("max_sandboxes is {}", quota.sandboxes)
                                : "max_memory is " + FormatSize(quota.memory_bytes);
  throw http::StatusError(503, fmt::format("project {} has used its quota: {}", project, bound));
}

}  // namespace

uint64_t NextSequence() {
  static const auto start = static_cast<uint64_t>(UnixMilliseconds()) * 1000;
  static std::atomic<uint64_t> calls = 0;
  return start + ++calls;
}

Quotas::Usage Quotas::usage() {
  const std::scoped_lock lock(mutex_);
  return {NextSequence(), used_};
}

NodeLoad Quotas::UsedBy(const std::string& project) {
  const std::scoped_lock lock(mutex_);
  return used_.contains(project) ? used_[project] : NodeLoad();
}

Cleanup Quotas::Charge(const std::string& project, NodeLoad more) {
  const auto quota = project == kOperator ? std::nullopt : projects_.QuotaOf(project);
  if (!quota) return ChargeAnyway(project, more);
  if (more.memory_bytes > quota->memory_bytes) {
    Fail(ErrorKind::kUsage, "project {} can never have {} of memory; its max_memory is {}", project,
         FormatSize(more.memory_bytes), FormatSize(quota->memory_bytes));
  }
  std::unique_lock lock(mutex_);
  const NodeLoad here = (used_.contains(project) ? used_[project] : NodeLoad()) + more;
  RequireRoom(project, here, *quota);
  Cleanup charge = Add(project, more);
  lock.unlock();
  if (fleet_check_) RequireRoom(project, here + fleet_check_(project, here, *quota), *quota);
  return charge;
}

Cleanup Quotas::ChargeAnyway(const std::string& project, NodeLoad more) {
  if (project == kOperator) return {};
  const std::scoped_lock lock(mutex_);
  return Add(project, more);
}

Cleanup Quotas::Add(const std::string& project, NodeLoad more) {
  used_[project] = used_[project] + more;
  return Cleanup([this, project, more] {
    const std::scoped_lock lock(mutex_);
    used_[project] = used_[project] - more;
    if (used_[project] == NodeLoad()) used_.erase(project);
  });
}

}  // namespace dsec
