#include "launcher/fleet/quota_arbiter.h"

namespace dsec {

NodeLoad QuotaArbiter::Ask(const Quotas::Usage& usage, NodeLoad quota) {
  const auto& [project, used] = *usage.by_project.begin();
  const Json call = {{"project", project},
                     {"node", view_.self()},
                     {"sequence", usage.sequence},
                     {"used", LoadToJson(used)},
                     {"quota", LoadToJson(quota)}};
  for (const auto& arbiter : FleetView::Rank(view_.Living(), project)) {
    if (arbiter->name() == view_.self()) break;
    Json answer;
    if (BestEffort([&] { answer = arbiter->Call("charge", call); }))
      return LoadFromJson(answer.at("elsewhere"));
  }
  return LoadFromJson(Decide(call).at("elsewhere"));
}

Json QuotaArbiter::Decide(const Json& call) {
  const std::string project = call.at("project");
  const std::string asker = call.at("node");
  const Noted asked{call.at("sequence"), LoadFromJson(call.at("used"))};
  NodeLoad elsewhere;
  const std::scoped_lock lock(mutex_);
  view_.ForEachReport([&](const NodeReport& report, Health health) {
    const std::string node = report.name();
    if (node == asker || health == Health::kLost) return;
    const auto noted = noted_.find({project, node});
    if (noted != noted_.end() && noted->second.sequence > report.sequence) {
      elsewhere = elsewhere + noted->second.used;
    } else if (report.projects.contains(project)) {
      elsewhere = elsewhere + report.projects.at(project);
    }
  });
  Noted& noted = noted_[{project, asker}];
  if ((elsewhere + asked.used).FitsIn(LoadFromJson(call.at("quota"))) &&
      asked.sequence > noted.sequence) {
    noted = asked;
  }
  return {{"elsewhere", LoadToJson(elsewhere)}};
}

}  // namespace dsec
