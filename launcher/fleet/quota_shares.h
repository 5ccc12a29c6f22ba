// Holds each project to its quota across the fleet.
//
// Nodes' reports come too slowly for a burst, so before a node lets a project grow, it writes its
// share of the quota to etcd, and reads the other nodes' shares in the same transaction. It takes
// somewhat more than it needs, so that most creates need no call, and returns the rest a second
// later. While etcd is away, the reports alone decide.
#pragma once

#include <thread>

#include "launcher/fleet/membership.h"
#include "launcher/runtime/quotas.h"

namespace dsec {

// Safe for concurrent use.
class QuotaShares {
 public:
  QuotaShares(Membership& membership, FleetView& view, Quotas& quotas);

  // As a Quotas::FleetCheck.
  NodeLoad Reserve(const std::string& project, NodeLoad here, NodeLoad quota);

 private:
  struct Share {
    NodeLoad written;
    // The project may have this much here until `expires`, with no further call.
    NodeLoad granted;
    Clock::time_point expires;
  };

  // Writes our share, and returns those of all nodes by name.
  std::map<std::string, NodeLoad> Exchange(const std::string& project, NodeLoad share);
  // What the project has on other nodes, by their reports or their `shares`, whichever is more.
  NodeLoad Elsewhere(const std::string& project, std::map<std::string, NodeLoad> shares) const;
  void ReturnUnused();

  Membership& membership_;
  FleetView& view_;
  Quotas& quotas_;

  // Guards the one below. It is held during a call to etcd, so that our writes arrive in order.
  std::mutex mutex_;
  std::map<std::string, Share> shares_;  // By project.

  std::jthread returner_;
};

}  // namespace dsec
