#include "launcher/fleet/fleet_wide.h"

#include <algorithm>

#include "launcher/fleet/forward.h"

namespace dsec {
namespace {

constexpr size_t kAskedAtOnce = 256;

const char* NameOf(Health health) { return health == Health::kLost ? "lost" : "unreachable"; }

// Returns all nodes except those that were drained and empty when they left, since those hold
// nothing.
Peers WorthAsking(const FleetView& view) {
  std::set<std::string> gone;
  view.ForEachReport([&](const NodeReport& report, Health health) {
    if (health == Health::kLost && report.is_drained() && report.load().sandboxes == 0)
      gone.insert(report.name());
  });
  Peers peers = view.All();
  std::erase_if(peers, [&](const auto& peer) { return gone.contains(peer->name()); });
  return peers;
}

// Sends the request to all `peers`, and passes their answers to `take` in the order of `peers`.
// Returns the reply's "unanswered" list.
Json AskAll(Request& request, const Peers& peers, const std::function<void(Json&)>& take) {
  http::Request asked = CopyForForwarding(request);
  asked.body = request.BodyText();
  std::vector<Json> answers(peers.size());
  std::vector<std::string> problems(peers.size());
  ParallelFor(peers.size(), kAskedAtOnce, [&](size_t i) {
    try {
      answers[i] = Peer::ReadAnswer(*peers[i]->Send(asked, Health::kSilent));
    } catch (const Error& error) {
      // A 400 means that the request itself is invalid, so it would fail on every node.
      const auto* refusal = dynamic_cast<const http::StatusError*>(&error);
      if (refusal != nullptr && refusal->status() == 400) throw;
      problems[i] = error.what();
    }
  });
  Json unanswered = Json::array();
  for (size_t i = 0; i < peers.size(); ++i) {
    if (answers[i].is_object()) {
      take(answers[i]);
    } else {
      unanswered.push_back({{"node", peers[i]->name()},
                            {"state", NameOf(peers[i]->health)},
                            {"message", problems[i]}});
    }
  }
  return unanswered;
}

void Append(Json& list, Json& more) {
  for (Json& item : more) list.push_back(std::move(item));
}

}  // namespace

void ListEverywhere(Request& request, FleetView& view, KeyIndex& keys) {
  Peers peers = WorthAsking(view);
  std::optional<std::string> only = request.Query("node");
  if (only && !view.Find(*only)) {
    Fail(ErrorKind::kNotFound, "there is no node {}; `dsec nodes` lists them", Excerpt(*only));
  }
  if (const auto key = request.Query("key"); key && !only) {
    // Try to ask only the key's node. If that is unknown, we ask all, and list those that fail.
    BestEffort([&] {
      if (const auto sandbox = keys.Find(ScopedKey(request.caller().project, *key)))
        only = sandbox->at("node");
    });
  }
  if (only) std::erase_if(peers, [&](const auto& peer) { return peer->name() != *only; });

  Json reply;
  Json& sandboxes = reply["sandboxes"] = Json::array();
  Json unanswered =
      AskAll(request, peers, [&](Json& answer) { Append(sandboxes, answer.at("sandboxes")); });
  std::stable_sort(sandboxes.begin(), sandboxes.end(), [](const Json& one, const Json& other) {
    return one["created_at"] < other["created_at"];
  });
  // A moving sandbox is briefly on two nodes, so remove duplicates.
  std::set<std::string> seen;
  std::erase_if(sandboxes.get_ref<Json::array_t&>(),
                [&](const Json& sandbox) { return !seen.insert(sandbox["id"]).second; });
  reply["unanswered"] = std::move(unanswered);
  request.Reply(reply);
}

void ActOnJobEverywhere(Request& request, FleetView& view) {
  Json reply = {{"done", Json::array()}, {"failed", Json::array()}};
  Json unanswered = AskAll(request, WorthAsking(view), [&](Json& answer) {
    for (const char* list : {"done", "failed"}) Append(reply[list], answer.at(list));
  });
  reply["unanswered"] = std::move(unanswered);
  request.Reply(reply);
}

void SumUses(Request& request, FleetView& view) {
  request.RequireOperator();
  std::map<std::string, uint64_t> uses;
  const Json unanswered = AskAll(request, WorthAsking(view), [&](Json& answer) {
    for (const auto& [environment, count] : answer.at("uses").items())
      uses[environment] += count.get<uint64_t>();
  });
  request.Reply({{"uses", uses}, {"unanswered", unanswered}});
}

void ListNodes(Request& request, FleetView& view) {
  request.RequireOperator();
  const Peers living = view.Living();
  ParallelFor(living.size(), kAskedAtOnce, [&](size_t i) { view.Probe(*living[i]); });
  Json nodes = Json::array();
  view.ForEachReport([&](const NodeReport& report, Health health) {
    nodes.push_back(report.node);
    if (health != Health::kAnswers) nodes.back()["state"] = NameOf(health);
  });
  request.Reply({{"nodes", nodes}});
}

}  // namespace dsec
