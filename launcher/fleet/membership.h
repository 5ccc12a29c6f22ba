// Registers this node in etcd, and watches the other nodes there.
#pragma once

#include "launcher/fleet/etcd.h"
#include "launcher/fleet/fleet_view.h"
#include "launcher/runtime/services.h"

namespace dsec {

// Keeps this node in the fleet. It renews the node's etcd lease, publishes its report, and passes
// what other nodes publish to the FleetView and the Placer.
//
// A server that stops does not revoke its lease, so it loses nothing if it restarts before the
// lease expires.
class Membership {
 public:
  Membership(const FleetOptions& options, NodeServices& services, FleetView& view, Placer& placer);

  // If etcd is unreachable, a node that was in this fleet before continues from its saved view.
  void Join();

  // The remaining public functions are safe for concurrent use.
  Etcd& etcd() { return etcd_; }
  // The lease on which this node last registered, and the number of times that it has registered.
  Etcd::Lease lease() const;
  uint64_t registrations() const { return registrations_; }
  std::string ReportKeyOf(const std::string& node) const;
  // Returns an etcd key that belongs to this fleet, but lies outside the prefix that all nodes
  // watch.
  std::string Under(std::string_view folder, const std::string& name) const;

 private:
  std::string KeyOf(const char* kind) const { return prefix_ + kind + view_.self(); }
  std::optional<NodeReport> ReadReport(const Etcd::Entry& entry);
  void TakeLayers(const Etcd::Entry& entry);
  void TakeListing(const Etcd::Listing& listing);
  void RequireCompatibleFleet(const Etcd::Listing& listing) const;
  void Register(const Etcd::Listing& listing);
  void Publish();
  void Keep(const std::stop_token& stop);
  void Watch(const std::stop_token& stop);

  const FleetOptions& options_;
  NodeServices& services_;
  FleetView& view_;
  Placer& placer_;
  const std::string prefix_;
  Etcd etcd_;
  // Counts failed calls to etcd. A watch cannot detect an outage, so it restarts when this changes.
  std::atomic<uint64_t> failures_ = 0;

  std::atomic<uint64_t> registrations_ = 0;
  mutable std::mutex mutex_;  // Guards the one below.
  Etcd::Lease last_lease_;

  // Once the `keeper_` thread runs, only it uses these.
  std::optional<Etcd::Lease> lease_;
  std::string published_state_;
  std::vector<uint32_t> published_layers_;
  Clock::time_point next_renewal_;
  Clock::time_point next_load_;
  Clock::time_point next_layers_;

  // The etcd keys of invalid reports that we have warned about. Only `watcher_` uses it after
  // Join().
  std::set<std::string> strangers_;

  std::jthread keeper_;
  std::jthread watcher_;
};

}  // namespace dsec
