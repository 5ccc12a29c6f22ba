#pragma once

#include <condition_variable>

#include "base/thread_pool.h"
#include "launcher/fleet/peer.h"
#include "launcher/fleet/report.h"

namespace dsec {

using Peers = std::vector<std::shared_ptr<Peer>>;

// One node's view of the fleet, which it keeps the placer's in step with. etcd says who is in it,
// and probes say who answers, so it stays of use while etcd is away. Safe for concurrent use.
class FleetView {
 public:
  // `own_report` gives this node's as it is now. The last view is kept in `file`.
  FleetView(const FleetOptions& options, Placer& placer, std::function<NodeReport()> own_report,
            Path file);

  const std::string& self() const { return self_; }
  NodeReport OwnReport() const { return own_report_(); }

  // What etcd says.
  void SetLeased(const std::vector<NodeReport>& all);
  void NoteReport(const NodeReport& report);
  void NoteLeaseEnded(const std::string& name);
  void NoteEtcdAway();
  // Takes the view that an earlier server left. Returns false if there is none.
  bool Restore();

  // A node has called us, so it may be back.
  void NoteCall(const std::string& name) const;
  // Asks a node now, whatever its health.
  void Probe(Peer& peer);

  // Null if it is unknown.
  std::shared_ptr<Peer> Find(const std::string& name) const;
  // The same, but it allows for a node that has joined this moment. If etcd is away, not knowing
  // is kUnavailable.
  std::shared_ptr<Peer> Await(const std::string& name) const;
  // By name, with those that were lost within the last hour.
  Peers All() const;
  // Those that are not lost.
  Peers Living() const;
  Peers LivingOthers() const;
  // Those with sandboxes whose ids name `origin`, apart from that node.
  Peers HostsOf(const std::string& origin) const;
  void ForEachReport(const std::function<void(const NodeReport&, Health)>& visit) const;
  bool is_etcd_away() const;

 private:
  struct Member {
    NodeReport report;
    std::shared_ptr<Peer> peer;
    bool leased = true;
    // It has answered since its lease ended, so it is only etcd that it cannot reach.
    bool outlived_lease = false;
    bool being_probed = false;
    Clock::time_point next_probe;
    // Since when its health has been what it is.
    Clock::time_point since;
  };

  // These need `mutex_`.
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
  uint64_t version_ = 0;  // It changes when a node comes, goes, restarts or answers again.
  uint64_t saved_version_ = 0;
  mutable std::condition_variable one_joined_;

  ThreadPool probes_;
  std::jthread ticker_;
};

}  // namespace dsec
