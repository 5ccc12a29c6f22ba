#pragma once

#include "launcher/fleet/fleet_view.h"
#include "launcher/runtime/quotas.h"

namespace dsec {

// Holds a project to its quota across the fleet. Reports are too slow for a burst, so each charge
// is also put to the node that ranks first for the project. Safe for concurrent use.
class QuotaArbiter {
 public:
  explicit QuotaArbiter(FleetView& view) : view_(view) {}

  // As a Quotas::Arbiter.
  NodeLoad Ask(const Quotas::Usage& usage, NodeLoad quota);
  // The route. It notes the charge if it fits.
  Json Decide(const Json& call);

 private:
  struct Noted {
    uint64_t sequence = 0;
    NodeLoad used;
  };

  FleetView& view_;
  std::mutex mutex_;  // Guards the one below.
  // By project and node, until that node's report is newer.
  std::map<std::pair<std::string, std::string>, Noted> noted_;
};

}  // namespace dsec
