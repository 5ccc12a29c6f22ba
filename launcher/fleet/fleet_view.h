// One node's view of the fleet.
#pragma once

#include <condition_variable>

#include "base/thread_pool.h"
#include "launcher/fleet/peer.h"
#include "launcher/fleet/report.h"

namespace dsec {

using Peers = std::vector<std::shared_ptr<Peer>>;

// Tracks the fleet's nodes and their health, and passes every change on to the placer. etcd says
// which nodes are members, and probes say which of them answer, so the view stays useful while etcd
// is unreachable. Safe for concurrent use.
class FleetView {
 public:
  // `own_report` returns this node's current report. The view is saved in `file` for a restart.
  FleetView(const FleetOptions& options, Placer& placer, std::function<NodeReport()> own_report,
            Path file);

  const std::string& self() const { return self_; }
  NodeReport OwnReport() const { return own_report_(); }

  // Membership calls these with what it learns from etcd.
  void SetLeased(const std::vector<NodeReport>& all);
  void NoteReport(const NodeReport& report);
  void NoteLeaseEnded(const std::string& name);
  void NoteEtcdAway();
  // Loads the view that an earlier server saved. Returns false if there is none.
  bool Restore();

  // Records a call from node `name`. If that node was lost, it is probed again.
  void NoteCall(const std::string& name) const;
  // Probes a node now, whatever its health.
  void Probe(Peer& peer);

  // Returns null if the node is unknown.
  std::shared_ptr<Peer> Find(const std::string& name) const;
  // Like Find(), but waits briefly in case the node has only just joined. If the node is unknown
  // and etcd is unreachable, throws kUnavailable.
  std::shared_ptr<Peer> Await(const std::string& name) const;
  // All nodes in order of name, including those that were lost within the last hour.
  Peers All() const;
  // The nodes that are not lost.
  Peers Living() const;
  Peers LivingOthers() const;
  // The nodes that hold sandboxes which were created on node `origin` and have moved.
  Peers HostsOf(const std::string& origin) const;
  void ForEachReport(const std::function<void(const NodeReport&, Health)>& visit) const;
  bool is_etcd_away() const;

 private:
  struct Member {
    NodeReport report;
    std::shared_ptr<Peer> peer;
    bool leased = true;
    // The node has answered since its lease ended, so it is alive and only cut off from etcd.
    bool outlived_lease = false;
    bool being_probed = false;
    Clock::time_point next_probe;
    // When the node's health last changed.
    Clock::time_point since;
  };

  // The caller must hold `mutex_` for these five.
  Member& Take(const NodeReport& report);
  void SetHealth(Member& member, Health health);
  void TellPlacer(const Member& member);
  bool SeesMajority() const;
  void Judge(Member& member, bool sees_majority);

  Peers Where(const std::function<bool(const Member&)>& wanted) const;
  void Tick();
  void Save();

  const FleetOptions& options_;
  Placer& placer_;
  const std::function<NodeReport()> own_report_;
  const Path file_;
  const std::string self_;

  mutable std::mutex mutex_;  // Guards the five below.
  std::map<std::string, Member> members_;
  bool etcd_away_ = true;
  bool has_view_ = false;
  uint64_t version_ = 0;  // Changes when a node joins, leaves, restarts or answers again.
  uint64_t saved_version_ = 0;
  mutable std::condition_variable one_joined_;

  ThreadPool probes_;
  std::jthread ticker_;
};

}  // namespace dsec
