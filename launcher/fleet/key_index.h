// Keeps each key to one sandbox in the whole fleet.
//
// A key that a user chose may come from several clients at once, so it needs agreement: etcd has an
// entry with the name of the node that claimed it. That node alone knows whether it still has the
// sandbox, so the next claimant asks it, and takes the entry over if it says no or is lost.
//
// A key that the SDK or `dsec` generated belongs to one request, and stays out of etcd. The first
// attempt needs no check at all. Only a retry has to ask the other nodes whether they have the key.
#pragma once

#include <thread>

#include "launcher/fleet/membership.h"
#include "launcher/runtime/sandbox_table.h"

namespace dsec {

// Keys are as ScopedKey() gives them. What cannot be decided now is a 503. Safe for concurrent use.
class KeyIndex {
 public:
  KeyIndex(Membership& membership, FleetView& view, SandboxTable& sandboxes)
      : membership_(membership), etcd_(membership.etcd()), view_(view), sandboxes_(sandboxes) {}

  // Enters this node's keys in etcd, and from then on keeps the entries in step with its sandboxes.
  void Start();

  // For a sandbox that this node is about to make. Throws KeyHeldElsewhere.
  void Claim(const std::string& key, const KeyUse& use);
  // Returns the description of the sandbox that has the key, on whichever node.
  std::optional<Json> Find(const std::string& key);

  // Call the first before a sandbox begins to move, and the second when it has arrived at `node`.
  void RequireMovable(const Sandbox& sandbox) const;
  void HandOver(const Sandbox& sandbox, const std::string& node);

  // The route by which other nodes ask which of some keys this one has.
  Json Holds(const Json& call) const;

 private:
  std::string EntryOf(const std::string& key) const { return membership_.Under("keys", key); }
  void RequireEtcd() const;
  Etcd::Lease CurrentLease();
  // Writes our entry, unless a sandbox other than `own_id` has the key. That one is then returned.
  std::optional<Json> Enter(const std::string& key, const std::string& own_id = "");
  // Brings the entries up to date, and ends what a partition has left with a key twice.
  void Reconcile();
  void YieldKey(Sandbox& ours, const Json& theirs);

  Membership& membership_;
  Etcd& etcd_;
  FleetView& view_;
  SandboxTable& sandboxes_;

  std::mutex mutex_;  // Guards the four below.
  // Entries have a long lease of their own, so that they outlast a restart or a partition.
  std::optional<Etcd::Lease> lease_;
  uint64_t lease_registration_ = 0;  // Membership::registrations() when it was granted.
  Clock::time_point next_renewal_;
  std::map<std::string, std::string> entered_;  // Each key on that lease, with its revision.

  uint64_t checked_registration_ = 0;  // The last for which generated keys were checked.
  std::jthread reconciler_;
};

}  // namespace dsec
