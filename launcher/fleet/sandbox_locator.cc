#include "launcher/fleet/sandbox_locator.h"

#include "base/files.h"
#include "base/text.h"

namespace dsec {
namespace {

constexpr size_t kRandomDigits = 16;
constexpr size_t kMaxRemembered = 100'000;
constexpr size_t kSearchedAtOnce = 32;

// Returns the node name in `id`. It is empty for an id made outside a fleet, and absent if `id` is
// malformed.
std::optional<std::string> OriginOf(const std::string& id) {
  if (id.size() < kRandomDigits || !FromHex(id.substr(0, kRandomDigits))) return {};
  if (id.size() == kRandomDigits) return "";
  std::string name = id.substr(kRandomDigits + 1);
  if (id[kRandomDigits] != '-' || !BestEffort([&] { CheckName(name, "a node"); })) return {};
  return name;
}

Json LastRecord(const Fd& file) {
  const MappedFile log(PathOfFd(file.get()));
  const std::string_view whole = log.bytes().substr(0, log.bytes().rfind('\n'));
  return Json::parse(whole.substr(whole.rfind('\n') + 1), nullptr, false);
}

}  // namespace

MovedInOrigins::MovedInOrigins(const NodeServices& services) : self_(services.node_in_fleet) {
  for (const auto& ids : {services.logs.ListLive(), services.logs.ListRemoved()}) {
    for (const std::string& id : ids) Add(id);
  }
}

void MovedInOrigins::Add(const std::string& id) {
  const std::string origin = OriginOf(id).value_or(self_);
  const std::scoped_lock lock(mutex_);
  if (origin != self_) origins_.insert(origin);
}

std::set<std::string> MovedInOrigins::origins() const {
  const std::scoped_lock lock(mutex_);
  return origins_;
}

std::optional<std::string> SandboxLocator::KnownHere(const std::string& id) const {
  if (context_.sandboxes.Find(id)) return view_.self();
  if (exists(context_.services.logs.LiveLogPath(id)) && !context_.sandboxes.Find(id)) {
    return {};  // The sandbox is still arriving. Until it has, the source node answers for it.
  }
  Fd log;
  if (!BestEffort([&] { log = context_.services.logs.OpenLog(id); })) return {};
  const Json last = LastRecord(log);
  const bool has_left = last.contains("move") && !last.contains("internal");
  return has_left ? last.at("node").get<std::string>() : view_.self();
}

Json SandboxLocator::Locate(const Json& call) const {
  Json answer = Json::object();
  if (OriginOf(call.at("id"))) PutIfSet(answer, "node", KnownHere(call["id"]));
  return answer;
}

std::shared_ptr<Peer> SandboxLocator::Find(const std::string& id, bool is_from_node) {
  const std::optional<std::string> origin = OriginOf(id);
  if (!origin || context_.sandboxes.Find(id)) return nullptr;
  Peers candidates = view_.HostsOf(*origin);
  const bool names_other = !origin->empty() && *origin != view_.self();
  auto named = names_other ? view_.Find(*origin) : nullptr;
  if (candidates.empty() && named && named->health != Health::kLost) return named;

  std::optional<std::string> lead = KnownHere(id);
  if (lead == view_.self()) return nullptr;
  // Skip the cache for a forwarded request. If the sender's entry was stale, ours may point back.
  if (!lead && !is_from_node) {
    const std::scoped_lock lock(mutex_);
    if (last_seen_.contains(id)) lead = last_seen_[id];
  }
  if (auto peer = lead ? view_.Find(*lead) : nullptr; peer && peer->health != Health::kLost) {
    return peer;
  }

  if (named) candidates.push_back(named);
  if (auto found = Search(id, candidates)) return found;
  if (lead) FailLost(*lead, id);
  if (!names_other || named) return nullptr;
  if (auto newcomer = view_.Await(*origin)) return newcomer;
  FailLost(*origin, id);
}

std::shared_ptr<Peer> SandboxLocator::Search(const std::string& id, const Peers& candidates) {
  // Each answer is a node's name, empty if the candidate knows nothing, or absent if it did not
  // answer.
  std::vector<std::optional<std::string>> answers(candidates.size());
  ParallelFor(candidates.size(), kSearchedAtOnce, [&](size_t i) {
    BestEffort([&] { answers[i] = candidates[i]->Call("locate", {{"id", id}}).value("node", ""); });
  });
  std::shared_ptr<Peer> lead;
  std::optional<std::string> lost;
  std::optional<std::string> silent;
  for (size_t i = 0; i < candidates.size(); ++i) {
    const std::string& name = candidates[i]->name();
    if (answers[i] == name) {
      const std::scoped_lock lock(mutex_);
      if (last_seen_.size() >= kMaxRemembered) last_seen_.clear();
      last_seen_[id] = name;
      return candidates[i];
    }
    if (!answers[i]) {
      (candidates[i]->health == Health::kLost ? lost : silent) = name;
    } else if (auto next = view_.Find(*answers[i]); next && next->health != Health::kLost) {
      // It names a node that we did not ask, perhaps because that node's report has not arrived
      // yet.
      if (std::ranges::count(candidates, next) == 0) lead = next;
    } else if (!answers[i]->empty()) {
      lost = answers[i];
    }
  }
  if (lead) return lead;
  if (silent) {
    Fail(ErrorKind::kUnavailable, "sandbox {} may be on node {}, which does not answer", id,
         *silent);
  }
  if (lost) FailLost(*lost, id);
  return nullptr;
}

}  // namespace dsec
