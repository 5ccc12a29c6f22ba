// Finds which node of the fleet has a sandbox.
#pragma once

#include <unordered_map>

#include "launcher/api/request.h"
#include "launcher/fleet/fleet_view.h"

namespace dsec {

// A sandbox's id ends in the name of the node that created it, its origin. This class collects the
// origins, other than this node, of the sandboxes and logs on this node. A sandbox that was created
// before its node joined a fleet has an empty origin. Safe for concurrent use.
class MovedInOrigins {
 public:
  explicit MovedInOrigins(const NodeServices& services);
  void Add(const std::string& id);
  std::set<std::string> origins() const;

 private:
  const std::string self_;
  mutable std::mutex mutex_;  // Guards the one below.
  std::set<std::string> origins_;
};

// Finds the node that has a sandbox. That is the node named in its id, unless some node reports
// sandboxes that moved in from there. Safe for concurrent use.
class SandboxLocator {
 public:
  SandboxLocator(ApiContext& context, FleetView& view) : context_(context), view_(view) {}

  // Returns null if this node should answer, which includes ids that no node has. Throws 410 if the
  // sandbox's node is lost.
  std::shared_ptr<Peer> Find(const std::string& id, bool is_from_node);

  // Answers another node that asks where a sandbox is.
  Json Locate(const Json& call) const;

 private:
  // Returns this node's name, or the node that the sandbox moved to from here, or nothing.
  std::optional<std::string> KnownHere(const std::string& id) const;
  std::shared_ptr<Peer> Search(const std::string& id, const Peers& candidates);

  ApiContext& context_;
  FleetView& view_;
  std::mutex mutex_;  // Guards the one below.
  // Where each sandbox was last found. A stale entry is harmless: that node forwards the request.
  std::unordered_map<std::string, std::string> last_seen_;
};

}  // namespace dsec
