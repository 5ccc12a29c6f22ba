#pragma once

#include "base/thread_pool.h"
#include "launcher/http/server.h"
#include "launcher/runtime/admission.h"
#include "launcher/runtime/log_directory.h"
#include "launcher/runtime/metrics.h"
#include "launcher/runtime/quotas.h"
#include "launcher/runtime/redactor.h"
#include "launcher/runtime/use_counts.h"

namespace dsec {

// What all of a node's sandboxes share. It outlives them.
struct NodeServices {
  Admission& admission;
  LogDirectory& logs;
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
