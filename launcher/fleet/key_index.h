// Ensures that a key belongs to at most one sandbox in the whole fleet.
//
// A key that a user chose may arrive from several clients at once, so the nodes must agree on it.
// etcd has an entry for the key, which names the node that claimed it. Only that node knows whether
// it still has the sandbox. So the next node to claim the key asks it, and takes the entry over if
// the answer is no or the node is lost.
//
// A key that the SDK or `dsec` generated belongs to one request, and is not stored in etcd. The
// first attempt needs no check at all. Only a retry has to ask the other nodes whether they have
// the key.
#pragma once

#include <thread>

#include "launcher/fleet/membership.h"
#include "launcher/runtime/sandbox_table.h"

namespace dsec {

// Keys have the form that ScopedKey() returns. A call throws 503 if it cannot tell yet whether a
// key is in use. Safe for concurrent use.
class KeyIndex {
 public:
  KeyIndex(Membership& membership, FleetView& view, SandboxTable& sandboxes)
      : membership_(membership), etcd_(membership.etcd()), view_(view), sandboxes_(sandboxes) {}

  // Writes this node's keys to etcd, and starts a thread that keeps those entries up to date.
  void Start();

  // Claims `key` for a sandbox that this node is about to create. Throws KeyHeldElsewhere.
  void Claim(const std::string& key, const KeyUse& use);
  // Returns the description of the sandbox that has the key, whichever node it is on.
  std::optional<Json> Find(const std::string& key);

  // Call RequireMovable() before a move begins, and HandOver() once the sandbox has reached `node`.
  void RequireMovable(const Sandbox& sandbox) const;
  void HandOver(const Sandbox& sandbox, const std::string& node);

  // Answers another node that asks which of a list of keys this node has.
  Json Holds(const Json& call) const;

 private:
  std::string EntryOf(const std::string& key) const { return membership_.Under("keys", key); }
  void RequireEtcd() const;
  Etcd::Lease CurrentLease();
  // Writes our entry for `key` to etcd. If a sandbox other than `own_id` has the key, returns that
  // sandbox's description instead.
  std::optional<Json> Enter(const std::string& key, const std::string& own_id = "");
  // Brings our entries up to date. If a network partition has left two sandboxes with the same key,
  // one of them gives it up.
  void Reconcile();
  void YieldKey(Sandbox& ours, const Json& theirs);

  Membership& membership_;
  Etcd& etcd_;
  FleetView& view_;
  SandboxTable& sandboxes_;

  std::mutex mutex_;  // Guards the four below.
  // Entries have a long lease of their own, so that they survive a restart or a partition.
  std::optional<Etcd::Lease> lease_;
  uint64_t lease_registration_ = 0;  // Membership::registrations() when `lease_` was granted.
  Clock::time_point next_renewal_;
  std::map<std::string, std::string> entered_;  // Each key on that lease, with its revision.

  uint64_t checked_registration_ = 0;  // The registration at the last check of generated keys.
  std::jthread reconciler_;
};

}  // namespace dsec
