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

  NodeLoad UsedBy(const std::string& project);

  // In a fleet, this is asked about each charge. `here` is what the project has on this node with
  // that charge. It returns how much of the quota other nodes take, as far as that matters.
  using FleetCheck =
      std::function<NodeLoad(const std::string& project, NodeLoad here, NodeLoad quota)>;
  // Call it before any request.
  void SetFleetCheck(FleetCheck check) { fleet_check_ = std::move(check); }

  // It holds while the result lives. A refusal has the status 503.
  Cleanup Charge(const std::string& project, NodeLoad more);
  // For what runs already.
  Cleanup ChargeAnyway(const std::string& project, NodeLoad more);

 private:
  Cleanup Add(const std::string& project, NodeLoad more);

  Projects& projects_;
  FleetCheck fleet_check_;
  std::mutex mutex_;  // Guards the one below.
  std::map<std::string, NodeLoad> used_;
};

// Grows with each call, and across restarts unless the clock is set back.
uint64_t NextSequence();

}  // namespace dsec
