#pragma once

#include "launcher/fleet/fleet_view.h"
#include "launcher/runtime/sandbox_table.h"

namespace dsec {

// Keeps a key to one sandbox in the whole fleet, without etcd. Each key is entered in the books of
// two of the three nodes that rank first for it, so any two claims meet in one book. Keys are as
// ScopedKey() gives them. What cannot be decided now is 503. Safe for concurrent use.
class KeyRegistry {
 public:
  KeyRegistry(FleetView& view, SandboxTable& sandboxes) : view_(view), sandboxes_(sandboxes) {}

  // Starts renewing this node's keys.
  void Start();

  // For a sandbox that this node is about to make. Throws KeyHeldElsewhere.
  void Claim(const std::string& key);
  // The description of the sandbox that has it.
  std::optional<Json> Find(const std::string& key);
  // For a sandbox that has moved.
  void HandOver(const Sandbox& sandbox, const std::string& from, const std::string& to);

  // The route by which others ask whether we hold a key.
  Json Holds(const Json& call) const;

 private:
  // Sends `call` to enough books, and gives each one's answer to `take`.
  void Consult(const Json& call, const std::function<void(Peer& book, Json entry)>& take);
  bool TryToConsult(const Json& call, const std::function<void(Peer& book, Json entry)>& take);
  std::optional<Json> AskHolder(const std::string& node, const std::string& key);
  static Json Overwrite(Peer& book, const Json& entry, const std::string& key,
                        const std::string& holder);
  void RenewWith(const Peers& books, std::set<std::string>& done);
  void Settle(Peer& book, const Json& conflict);

  FleetView& view_;
  SandboxTable& sandboxes_;
  std::jthread renewer_;
};

}  // namespace dsec
