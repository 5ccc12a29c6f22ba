#pragma once

#include <unordered_map>

#include "launcher/api/request.h"
#include "launcher/fleet/fleet_view.h"

namespace dsec {

// The other names that the ids of a node's sandboxes and logs end in. Those that were made before
// it joined a fleet end in none. Safe for concurrent use.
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

// Which node has a sandbox. That is the one in its id, unless some node has guests from there. Safe
// for concurrent use.
class SandboxLocator {
 public:
  SandboxLocator(ApiContext& context, FleetView& view) : context_(context), view_(view) {}

  // Null if this node should answer, as it does for an id that is nowhere. Throws 410.
  std::shared_ptr<Peer> Find(const std::string& id, bool is_from_node);

  // The route by which others ask.
  Json Locate(const Json& call) const;

 private:
  // This node, or the one that it has moved to from here.
  std::optional<std::string> KnownHere(const std::string& id) const;
  std::shared_ptr<Peer> Search(const std::string& id, const Peers& candidates);

  ApiContext& context_;
  FleetView& view_;
  std::mutex mutex_;  // Guards the one below.
  // A node that no longer has it passes the request on.
  std::unordered_map<std::string, std::string> last_seen_;
};

}  // namespace dsec
