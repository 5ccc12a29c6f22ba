#include "launcher/fleet/quota_shares.h"

namespace dsec {
namespace {

constexpr Duration kShareLifetime{1000};
constexpr Duration kReturnInterval{100};
// Limits the spare that nodes reserve: together, about 1/kSpareDivisor of the free quota at most.
constexpr uint64_t kSpareDivisor = 4;

}  // namespace

QuotaShares::QuotaShares(Membership& membership, FleetView& view, Quotas& quotas)
    : membership_(membership),
      view_(view),
      quotas_(quotas),
      returner_([this](const std::stop_token& stop) {
        for (; !stop.stop_requested(); SleepUnlessStopped(kReturnInterval, stop))
          BestEffort([this] { ReturnUnused(); });
      }) {}

std::map<std::string, NodeLoad> QuotaShares::Exchange(const std::string& project, NodeLoad share) {
  const std::string prefix = membership_.Under("quotas", project + "/");
  std::map<std::string, NodeLoad> shares;
  for (const Etcd::Entry& entry : membership_.etcd().PutAndList(
           prefix + view_.self(), ToText(LoadToJson(share)), membership_.lease(), prefix)) {
    shares[entry.key.substr(prefix.size())] = LoadFromJson(Json::parse(entry.value.value_or("")));
  }
  shares_[project].written = share;
  return shares;
}

NodeLoad QuotaShares::Elsewhere(const std::string& project,
                                std::map<std::string, NodeLoad> shares) const {
  view_.ForEachReport([&](const NodeReport& report, Health health) {
    const auto reported = report.projects.find(project);
    if (health == Health::kLost || reported == report.projects.end()) return;
    NodeLoad& share = shares[report.name()];
    share = {std::max(share.sandboxes, reported->second.sandboxes),
             std::max(share.memory_bytes, reported->second.memory_bytes)};
  });
  shares.erase(view_.self());
  NodeLoad sum;
  for (const auto& [node, share] : shares) sum = sum + share;
  return sum;
}

NodeLoad QuotaShares::Reserve(const std::string& project, NodeLoad here, NodeLoad quota) {
  const std::scoped_lock lock(mutex_);
  Share& share = shares_[project];
  if (here.FitsIn(share.granted) && Clock::now() < share.expires) return {};
  NodeLoad elsewhere = Elsewhere(project, {});
  if (!(here + elsewhere).FitsIn(quota) || view_.is_etcd_away()) return elsewhere;

  const NodeLoad free = quota - here - elsewhere;
  const uint64_t parts = kSpareDivisor * view_.Living().size();
  // Use the current total rather than `here`. A later charge may have got here first, and the share
  // must still cover it.
  const NodeLoad wanted =
      quotas_.UsedBy(project) + NodeLoad{free.sandboxes / parts, free.memory_bytes / parts};
  share.granted = {};
  BestEffort([&] {
    elsewhere = Elsewhere(project, Exchange(project, wanted));
    if (!(wanted + elsewhere).FitsIn(quota)) return;
    share.granted = wanted;
    share.expires = Clock::now() + kShareLifetime;
  });
  return elsewhere;
}

void QuotaShares::ReturnUnused() {
  const std::scoped_lock lock(mutex_);
  for (const auto& [project, share] : shares_) {
    const NodeLoad used = quotas_.UsedBy(project);
    if (share.written != used && Clock::now() >= share.expires && !view_.is_etcd_away())
      Exchange(project, used);
  }
}

}  // namespace dsec
