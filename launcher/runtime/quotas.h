// Enforces the projects' quotas.
#pragma once

#include <functional>

#include "base/cleanup.h"
#include "launcher/runtime/projects.h"

namespace dsec {

// Counts each project's sandboxes and memory on this node. Safe for concurrent use.
class Quotas {
 public:
  explicit Quotas(Projects& projects) : projects_(projects) {}

  // A snapshot of all projects. A later snapshot of the same node has a higher `sequence`.
  struct Usage {
    uint64_t sequence = 0;
    std::map<std::string, NodeLoad> by_project;
  };
  Usage usage();

  NodeLoad UsedBy(const std::string& project);

  // In a fleet, Charge() calls this. `here` is the project's use on this node, including the new
  // charge. It returns the project's use on other nodes, or less if the charge is sure to fit.
  using FleetCheck =
      std::function<NodeLoad(const std::string& project, NodeLoad here, NodeLoad quota)>;
  // Call it before the server handles any request.
  void SetFleetCheck(FleetCheck check) { fleet_check_ = std::move(check); }

  // Counts `more` against the project's quota until the result is destroyed. Throws 503 if the
  // quota is used up.
  Cleanup Charge(const std::string& project, NodeLoad more);
  // Like Charge(), but never refuses. It is for sandboxes that already exist.
  Cleanup ChargeAnyway(const std::string& project, NodeLoad more);

 private:
  Cleanup Add(const std::string& project, NodeLoad more);

  Projects& projects_;
  FleetCheck fleet_check_;
  std::mutex mutex_;  // Guards the one below.
  std::map<std::string, NodeLoad> used_;
};

// Returns a number that grows with each call, even across restarts, unless the clock is set back.
uint64_t NextSequence();

}  // namespace dsec
