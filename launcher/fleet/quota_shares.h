// Enforces each project's quota across the whole fleet.
//
// Node reports are too slow to stop a burst. So before a node lets a project grow, it writes its
// share of the quota to etcd, and reads the other nodes' shares in the same transaction. It
// reserves somewhat more than it needs, so that most creates need no call to etcd, and returns the
// unused part a second later. While etcd is unreachable, the reports alone decide.
#pragma once

#include <thread>

#include "launcher/fleet/membership.h"
#include "launcher/runtime/quotas.h"

namespace dsec {

// Safe for concurrent use.
class QuotaShares {
 public:
  QuotaShares(Membership& membership, FleetView& view, Quotas& quotas);

  // Implements Quotas::FleetCheck.
  NodeLoad Reserve(const std::string& project, NodeLoad here, NodeLoad quota);

 private:
  struct Share {
    NodeLoad written;
    // Until `expires`, the project may use this much on this node without another call to etcd.
    NodeLoad granted;
    Clock::time_point expires;
  };

  // Writes our share to etcd, and returns every node's share, by node name.
  std::map<std::string, NodeLoad> Exchange(const std::string& project, NodeLoad share);
  // Returns the project's use on other nodes. Each counts with the larger of its report and its
  // share.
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
