#pragma once

#include "base/thread_pool.h"
#include "launcher/http/server.h"
#include "launcher/server/admission.h"
#include "launcher/server/log_shelf.h"
#include "launcher/server/metrics.h"
#include "launcher/server/quotas.h"
#include "launcher/server/redactor.h"
#include "launcher/server/use_counts.h"

namespace dsec {

// What all of a node's sandboxes share. It outlives them.
struct Services {
  Admission& admission;
  LogShelf& logs;
  ServerMetrics& metrics;
  // For what follows an agent's answer.
  ThreadPool& workers;
  Quotas& quotas;
  UseCounts& uses;
  const Redactor& redactor;
  // Empty unless it is in a fleet.
  std::string node_in_fleet;

  // Room on the node and in the project's quota, while the result lives.
  Cleanup Promise(const std::string& project, NodeLoad more) const {
    Cleanup room = admission.Promise(more);
    return Both(std::move(room), quotas.Charge(project, more));
  }
  // For what runs already.
  Cleanup PromiseAnyway(const std::string& project, NodeLoad more) const {
    return Both(admission.PromiseAnyway(more), quotas.ChargeAnyway(project, more));
  }

  static Cleanup Both(Cleanup one, Cleanup other) {
    auto both = std::make_shared<std::pair<Cleanup, Cleanup>>(std::move(one), std::move(other));
    return Cleanup([both] { *both = {}; });
  }
};

// The request is well formed, but does not fit the state of things.
template <typename... Args>
[[noreturn]] void FailConflict(fmt::format_string<Args...> format, Args&&... args) {
  Fail(ErrorKind::kConflict, format, std::forward<Args>(args)...);
}

}  // namespace dsec
