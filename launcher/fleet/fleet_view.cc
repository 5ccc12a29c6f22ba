#include "launcher/fleet/fleet_view.h"

#include <algorithm>

#include "base/files.h"
#include "base/notice.h"

namespace dsec {
namespace {

constexpr Duration kViewTick{100};
constexpr Duration kProbeInterval{500};
constexpr Duration kNewsDelay{500};
constexpr Duration kMemoryOfLost = std::chrono::hours(1);
constexpr size_t kMaxProbes = 256;

}  // namespace

FleetView::FleetView(const FleetOptions& options, Placer& placer,
                     std::function<NodeReport()> own_report, Path file)
    : options_(options),
      placer_(placer),
      own_report_(std::move(own_report)),
      file_(std::move(file)),
      self_(own_report_().name()),
      probes_(kMaxProbes) {
  Take(own_report_());
  ticker_ = std::jthread([this](const std::stop_token& stop) {
    for (; !stop.stop_requested(); SleepUnlessStopped(kViewTick, stop))
      BestEffort([this] { Tick(); });
  });
}

FleetView::Member& FleetView::Take(const NodeReport& report) {
  const std::string name = report.name();
  if (const auto known = members_.find(name);
      known != members_.end() && known->second.report.incarnation == report.incarnation) {
    Member& member = known->second;
    if (report.sequence > member.report.sequence) member.report = report;
    TellPlacer(member);
    return member;
  }
  auto peer = members_.contains(name) ? members_[name].peer : nullptr;
  if (!peer || peer->url() != report.url()) {
    auto moved = std::make_shared<Peer>(name, report.url(), self_, options_);
    if (peer) peer->health = Health::kLost;  // Makes calls to the old address give up.
    peer = std::move(moved);
  }
  Member& member = members_[name];
  member.report = report;
  member.peer = std::move(peer);
  member.peer->health = Health::kAnswers;
  // The node has restarted. Its clock, and so its sequence numbers, may have gone backwards.
  placer_.ForgetLoad(name);
  TellPlacer(member);
  ++version_;
  one_joined_.notify_all();
  return member;
}

void FleetView::TellPlacer(const Member& member) {
  const NodeReport& report = member.report;
  const bool takes_work = member.peer->health == Health::kAnswers && !report.is_drained();
  placer_.SetTraits(member.peer->name(),
                    {report.is_cloud(), takes_work, report.node["backends"], report.capacity()});
  placer_.NoteLoad(member.peer->name(), report.sequence, report.load());
}

void FleetView::SetHealth(Member& member, Health health) {
  const Health before = member.peer->health.exchange(health);
  if (before == health) return;
  member.since = Clock::now();
  TellPlacer(member);
  if (health != Health::kSilent) ++version_;
  if (health == Health::kLost) Warn(fmt::format("node {} is lost", member.peer->name()));
  if (before == Health::kLost) Warn(fmt::format("node {} is back", member.peer->name()));
}

void FleetView::SetLeased(const std::vector<NodeReport>& all) {
  const std::scoped_lock lock(mutex_);
  for (auto& [name, member] : members_) member.leased = name == self_;
  for (const NodeReport& report : all) {
    if (report.name() == self_) continue;
    Member& member = Take(report);
    member.leased = true;
    member.outlived_lease = false;
  }
  etcd_away_ = false;
  has_view_ = true;
}

void FleetView::NoteReport(const NodeReport& report) {
  const std::scoped_lock lock(mutex_);
  if (report.name() == self_) return;
  Member& member = Take(report);
  member.leased = true;
  member.outlived_lease = false;
  // A node that writes to etcd is alive, though we may still be unable to reach it.
  if (member.peer->health == Health::kLost) SetHealth(member, Health::kAnswers);
}

void FleetView::NoteLeaseEnded(const std::string& name) {
  const std::scoped_lock lock(mutex_);
  if (name != self_ && members_.contains(name)) members_[name].leased = false;
}

void FleetView::NoteEtcdAway() {
  const std::scoped_lock lock(mutex_);
  etcd_away_ = true;
}

bool FleetView::Restore() {
  const std::scoped_lock lock(mutex_);
  return has_view_ = BestEffort([this] {
           const Json saved = Json::parse(ReadFile(file_));
           if (saved.at("fleet") != options_.name) Fail("it is another fleet's");
           for (const Json& fields : saved.at("reports")) {
             const NodeReport report = NodeReport::Parse(fields, options_.token);
             if (report.name() == self_) continue;
             Member& member = Take(report);
             if (fields.contains("lost")) SetHealth(member, Health::kLost);
           }
         });
}

void FleetView::Save() {
  Json saved = {{"fleet", options_.name}, {"reports", Json::array()}};
  ForEachReport([&](const NodeReport& report, Health health) {
    saved["reports"].push_back(report.ToJson(options_.token));
    if (health == Health::kLost) saved["reports"].back()["lost"] = true;
  });
  ReplaceFile(file_, ToText(saved) + '\n');
}

void FleetView::NoteCall(const std::string& name) const {
  const std::shared_ptr<Peer> peer = Find(name);
  if (peer && peer->health == Health::kLost) peer->doubted = true;
}

void FleetView::Probe(Peer& peer) {
  std::optional<NodeReport> report;
  BestEffort([&] { report = NodeReport::Parse(peer.Probe(), options_.token); });
  const std::scoped_lock lock(mutex_);
  const auto found = members_.find(peer.name());
  if (found == members_.end() || found->second.peer.get() != &peer) return;
  if (report && report->name() == peer.name()) {
    Member& member = Take(*report);
    member.outlived_lease = !member.leased;
    SetHealth(member, Health::kAnswers);
  } else if (peer.health == Health::kAnswers && peer.name() != self_) {
    SetHealth(found->second, Health::kSilent);
  }
}

void FleetView::Judge(Member& member, bool sees_majority) {
  Peer& peer = *member.peer;
  const Clock::time_point now = Clock::now();
  // Without etcd, we declare a node lost only if we reach a majority. Otherwise we must assume that
  // we are the one who is cut off.
  const bool for_long = now - member.since >= options_.silence();
  const bool has_no_lease = etcd_away_ ? sees_majority && for_long
                                       : !member.leased && (for_long || !member.outlived_lease);
  if (peer.health == Health::kSilent && has_no_lease) SetHealth(member, Health::kLost);

  // Stop probing a lost node. Its address may pass to another machine, which must not get our
  // token.
  if (peer.health == Health::kLost && !etcd_away_ && !member.leased && !peer.doubted) return;
  if (member.being_probed || now < member.next_probe) return;
  const bool doubted = peer.doubted.exchange(false);
  if (!doubted && !etcd_away_ && member.leased && peer.health == Health::kAnswers) return;
  member.being_probed = true;
  member.next_probe = now + kProbeInterval;
  probes_.Run([this, probed = member.peer] {
    BestEffort([&] { Probe(*probed); });
    const std::scoped_lock lock(mutex_);
    const auto found = members_.find(probed->name());
    if (found != members_.end()) found->second.being_probed = false;
  });
}

bool FleetView::SeesMajority() const {
  const auto count = [this](Health health) {
    return std::ranges::count_if(
        members_, [&](const auto& each) { return each.second.peer->health == health; });
  };
  return count(Health::kAnswers) > count(Health::kSilent);
}

bool FleetView::is_etcd_away() const {
  const std::scoped_lock lock(mutex_);
  return etcd_away_;
}

void FleetView::Tick() {
  const NodeReport own = own_report_();
  std::unique_lock lock(mutex_);
  Take(own);
  const bool sees_majority = SeesMajority();
  std::erase_if(members_, [&](auto& each) {
    const auto& [name, member] = each;
    if (member.peer->health != Health::kLost || Clock::now() - member.since < kMemoryOfLost)
      return false;
    placer_.Remove(name);
    ++version_;
    return true;
  });
  for (auto& [name, member] : members_) {
    if (name != self_) Judge(member, sees_majority);
  }
  if (!has_view_ || std::exchange(saved_version_, version_) == version_) return;
  lock.unlock();
  Save();
}

std::shared_ptr<Peer> FleetView::Find(const std::string& name) const {
  const std::scoped_lock lock(mutex_);
  const auto found = members_.find(name);
  return found == members_.end() ? nullptr : found->second.peer;
}

std::shared_ptr<Peer> FleetView::Await(const std::string& name) const {
  std::unique_lock lock(mutex_);
  if (one_joined_.wait_for(lock, kNewsDelay, [&] { return members_.contains(name); })) {
    return members_.at(name).peer;
  }
  if (!etcd_away_) return nullptr;
  Fail(ErrorKind::kUnavailable, "this node knows no node {}, and cannot ask etcd", Excerpt(name));
}

Peers FleetView::Where(const std::function<bool(const Member&)>& wanted) const {
  Peers peers;
  const std::scoped_lock lock(mutex_);
  for (const auto& [name, member] : members_) {
    if (wanted(member)) peers.push_back(member.peer);
  }
  return peers;
}

Peers FleetView::All() const {
  return Where([](const Member& /*member*/) { return true; });
}

Peers FleetView::Living() const {
  return Where([](const Member& member) { return member.peer->health != Health::kLost; });
}

Peers FleetView::HostsOf(const std::string& origin) const {
  return Where([&](const Member& member) { return member.report.moved_in_from.contains(origin); });
}

Peers FleetView::LivingOthers() const {
  Peers others = Living();
  std::erase_if(others, [this](const auto& peer) { return peer->name() == self_; });
  return others;
}

void FleetView::ForEachReport(const std::function<void(const NodeReport&, Health)>& visit) const {
  const std::scoped_lock lock(mutex_);
  for (const auto& [name, member] : members_) visit(member.report, member.peer->health);
}

}  // namespace dsec
