#pragma once

#include <functional>

#include "base/cleanup.h"
#include "launcher/runtime/projects.h"

namespace dsec {

// What each project has on this node. Safe for concurrent use.
class Quotas {
 public:
  explicit Quotas(Projects& projects) : projects_(projects) {}

  // Of two moments of one node, the later has the higher sequence.
  struct Usage {
    uint64_t sequence = 0;
    std::map<std::string, NodeLoad> by_project;
  };
  Usage usage();

  // Given the one project's usage with the new charge, returns what it has on other nodes.
  using Arbiter = std::function<NodeLoad(const Usage& usage, NodeLoad quota)>;
  // Before any request.
  void SetArbiter(Arbiter arbiter) { arbiter_ = std::move(arbiter); }

  // It holds while the result lives. A refusal has the status 503.
  Cleanup Charge(const std::string& project, NodeLoad more);
  // For what runs already.
  Cleanup ChargeAnyway(const std::string& project, NodeLoad more);

 private:
  Cleanup Add(const std::string& project, NodeLoad more);

  Projects& projects_;
  Arbiter arbiter_;
  std::mutex mutex_;  // Guards the one below.
  std::map<std::string, NodeLoad> used_;
};

// Grows with each call, and across restarts unless the clock is set back.
uint64_t NextSequence();

}  // namespace dsec
