#pragma once

#include "launcher/fleet/etcd.h"
#include "launcher/fleet/fleet_view.h"
#include "launcher/runtime/services.h"

namespace dsec {

// A node's place in the fleet: it holds its lease, publishes itself, and tells the roster and
// the placer what the others publish. A server that stops keeps its lease, so that a restart within
// it loses nothing.
class Membership {
 public:
  Membership(const FleetOptions& options, NodeServices& services, FleetView& view, Placer& placer);

  // A node that was in this fleet before goes on from its last view if etcd is away.
  void Join();

  // These are safe for concurrent use.
  Etcd& etcd() { return etcd_; }
  // The lease on which this node last registered, and how often it has done so.
  Etcd::Lease lease() const;
  uint64_t registrations() const { return registrations_; }
  std::string ReportKeyOf(const std::string& node) const;
  // A key of this fleet's in etcd, outside the prefix that every node watches.
  std::string Under(std::string_view folder, const std::string& name) const;

 private:
  std::string KeyOf(const char* kind) const { return prefix_ + kind + view_.self(); }
  std::optional<NodeReport> ReadReport(const Etcd::Entry& entry);
  void TakeLayers(const Etcd::Entry& entry);
  void TakeListing(const Etcd::Listing& listing);
  void RequireKin(const Etcd::Listing& listing) const;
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
  // A watch cannot tell that etcd is out of reach, so it starts again when this changes.
  std::atomic<uint64_t> failures_ = 0;

  std::atomic<uint64_t> registrations_ = 0;
  mutable std::mutex mutex_;  // Guards the one below.
  Etcd::Lease last_lease_;

  // The keeper's own, once it runs.
  std::optional<Etcd::Lease> lease_;
  std::string published_state_;
  std::vector<uint32_t> published_layers_;
  Clock::time_point next_renewal_;
  Clock::time_point next_load_;
  Clock::time_point next_layers_;

  // The watcher's own: the keys of the reports that it has warned of.
  std::set<std::string> strangers_;

  std::jthread keeper_;
  std::jthread watcher_;
};

}  // namespace dsec
