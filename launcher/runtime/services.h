// The node-wide services that every sandbox uses.
#pragma once

#include "base/thread_pool.h"
#include "launcher/http/server.h"
#include "launcher/limits/stall_sampler.h"
#include "launcher/runtime/admission.h"
#include "launcher/runtime/log_directory.h"
#include "launcher/runtime/metrics.h"
#include "launcher/runtime/quotas.h"
#include "launcher/runtime/redactor.h"
#include "launcher/runtime/use_counts.h"

namespace dsec {

// The services must outlive the sandboxes.
struct NodeServices {
  Admission& admission;
  LogDirectory& logs;
  ServerMetrics& metrics;
  // Runs the work that follows a reply from an agent.
  ThreadPool& workers;
  Quotas& quotas;
  UseCounts& uses;
  StallSampler& stalls;
  const Redactor& redactor;
  // The node's name, or empty if the node is not in a fleet.
  std::string node_in_fleet;

  // Reserves `more` on the node and in the project's quota, while the result lives.
  Cleanup Promise(const std::string& project, NodeLoad more) const {
    Cleanup room = admission.Promise(more);
    return Both(std::move(room), quotas.Charge(project, more));
  }
  // Reserves `more` without checking, for a machine that is already running.
  Cleanup ReserveUnchecked(const std::string& project, NodeLoad more) const {
    return Both(admission.ReserveUnchecked(more), quotas.ChargeAnyway(project, more));
  }

  static Cleanup Both(Cleanup one, Cleanup other) {
    auto both = std::make_shared<std::pair<Cleanup, Cleanup>>(std::move(one), std::move(other));
    return Cleanup([both] { *both = {}; });
  }
};

// Throws kConflict: the request is well formed, but not possible in the current state.
template <typename... Args>
[[noreturn]] void FailConflict(fmt::format_string<Args...> format, Args&&... args) {
  Fail(ErrorKind::kConflict, format, std::forward<Args>(args)...);
}

}  // namespace dsec
