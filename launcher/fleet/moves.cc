#include "launcher/fleet/moves.h"

#include "base/files.h"
#include "launcher/runtime/layer_tool.h"

namespace dsec {
namespace {

constexpr Duration kSettleInterval{500};
constexpr size_t kMaxTargets = 3;
// A parcel is the layer that carries a moving sandbox's disk and log. It belongs to a project name
// that no real project can have, so no project can start a sandbox from it.
constexpr const char* kNoProjects = "--project=(moving)";

LayerRef TransferLayerOf(const Move& move) {
  return LayerRef::ParseTag("snapshot/moving:" + move.id);
}

bool IsOpen(const Sandbox& sandbox, const Move& move) {
  return sandbox.state() != "removed" && sandbox.move().value_or(Move()).id == move.id;
}

}  // namespace

Moves::Moves(ApiContext& context, FleetView& view, Placer& placer, KeyIndex& keys,
             MovedInOrigins& moved_in, Path directory)
    : context_(context),
      view_(view),
      placer_(placer),
      keys_(keys),
      moved_in_(moved_in),
      directory_(std::move(directory)) {
  RemoveTree(directory_);
  MakeDirectories(directory_, 0700);
}

Cleanup Moves::MarkBusy(const std::string& move) {
  const std::scoped_lock lock(mutex_);
  if (refused_.contains(move) || !busy_.insert(move).second)
    Fail(ErrorKind::kUnavailable, "the nodes are still deciding whether that move completed");
  return Cleanup([this, move] {
    const std::scoped_lock leaving(mutex_);
    busy_.erase(move);
  });
}

void Moves::Send(Request& request) {
  request.RequireOperator();
  const std::shared_ptr<Sandbox> sandbox = request.FindSandbox();
  Fields body = request.Body();
  const std::optional<std::string> named = body.Text("node");
  body.ExpectNoMore();
  if (named == view_.self()) {
    TakeBack(*sandbox);
    return request.Reply(sandbox->Describe());
  }

  keys_.RequireMovable(*sandbox);
  const SandboxSpec& spec = sandbox->spec();
  const bool is_cloud = context_.identity.tier == "cloud";
  // Stay within the tier, because only nodes of the same tier are sure to share a store.
  Placer::Demand demand{.backend = spec.backend,
                        .size = LoadOf(spec, *context_.sandboxes.backends().at(spec.backend)),
                        .may_be_local = !is_cloud,
                        .may_be_cloud = is_cloud,
                        .passed_over = {view_.self()}};
  std::shared_ptr<Peer> target;
  while (true) {
    const std::optional<Placer::Pick> pick = named ? std::nullopt : placer_.Choose(demand);
    if (!named && !pick) {
      Fail(ErrorKind::kUnavailable, "no other {} node has room for sandbox {}",
           context_.identity.tier, spec.id);
    }
    const std::string& name = named ? *named : pick->node;
    target = view_.Find(name);
    if (!target)
      Fail(ErrorKind::kNotFound, "there is no node {}; `dsec nodes` lists them", Excerpt(name));
    try {
      SendTo(*sandbox, *target);
      break;
    } catch (const Error& error) {
      demand.passed_over.push_back(name);
      if (named || error.kind() != ErrorKind::kUnavailable || sandbox->move() ||
          demand.passed_over.size() > kMaxTargets) {
        throw;
      }
    }
  }
  Json description = sandbox->Describe();
  description["node"] = target->name();
  request.Reply(description);
}

void Moves::SendTo(Sandbox& sandbox, Peer& target) {
  // Fail early for a drained target, because packing the disk is expensive.
  view_.ForEachReport([&](const NodeReport& report, Health /*health*/) {
    if (report.name() != target.name() || !report.is_drained()) return;
    Fail(ErrorKind::kUnavailable, "node {} is drained; choose another", target.name());
  });
  const Move move{RandomHex(16), target.name()};
  const Cleanup busy = MarkBusy(move.id);
  const TemporaryDirectory parcel(directory_);
  bool was_sent = false;
  try {
    sandbox.BeginMove(move, parcel.path());
    const LayerRef layer =
        BuildLayer(context_.layers.usual(), TransferLayerOf(move), {parcel.path(), kNoProjects});
    was_sent = true;
    target.Call("receive",
                {{"id", sandbox.spec().id},
                 {"move", move.id},
                 {"from", view_.self()},
                 {"layer", layer.ToString()},
                 {"files", ListDirectory(parcel.path())}},
                Health::kLost);
  } catch (const std::exception& error) {
    if (!IsOpen(sandbox, move)) throw;
    const bool may_have_arrived =
        was_sent && dynamic_cast<const http::NotSentError*>(&error) == nullptr;
    const std::optional<bool> arrived = may_have_arrived ? AskTarget(sandbox) : false;
    if (!arrived) {
      throw http::StatusError(
          502, fmt::format("sandbox {} waits until node {} says whether it has arrived: {}",
                           sandbox.spec().id, move.node, error.what()));
    }
    BuildResult(sandbox, *arrived, error.what());
    if (*arrived) return;
    const auto* refusal = dynamic_cast<const http::StatusError*>(&error);
    const bool is_final = !was_sent || (refusal != nullptr && refusal->status() != 503);
    Fail(is_final ? ErrorKind::kFailed : ErrorKind::kUnavailable,
         "sandbox {} stays, since it cannot move to node {}: {}", sandbox.spec().id, move.node,
         error.what());
  }
  // If this fails, SettleOpenMoves() tries again in the background.
  BestEffort([&] { BuildResult(sandbox, /*arrived=*/true, ""); });
}

// Cancels a move to a lost node. This is never automatic, because only a person can know that the
// target will not come back with the sandbox.
void Moves::TakeBack(Sandbox& sandbox) {
  const std::optional<Move> move = sandbox.move();
  if (!move) return;
  const std::shared_ptr<Peer> target = view_.Await(move->node);
  if (target && target->health != Health::kLost) {
    FailConflict("sandbox {} is moving to node {}, which is not lost", sandbox.spec().id,
                 move->node);
  }
  const Cleanup busy = MarkBusy(move->id);
  if (IsOpen(sandbox, *move)) BuildResult(sandbox, /*arrived=*/false, "a client took it back");
}

std::optional<bool> Moves::AskTarget(const Sandbox& sandbox) {
  const Move move = *sandbox.move();
  std::optional<bool> arrived;
  BestEffort([&] {
    const std::shared_ptr<Peer> target = view_.Find(move.node);
    if (!target) return;
    const Json answer = target->Call("settle", {{"id", sandbox.spec().id}, {"move", move.id}});
    arrived = answer.at("arrived").get<bool>();
  });
  return arrived;
}

void Moves::BuildResult(Sandbox& sandbox, bool arrived, const std::string& reason) {
  const Move move = *sandbox.move();
  if (arrived) {
    keys_.HandOver(sandbox, move.node);
    context_.sandboxes.Leave(sandbox);
  } else {
    sandbox.CancelMove(reason);
  }
  BestEffort(
      [&] { RunLayerTool(context_.layers.usual(), {"rm", TransferLayerOf(move).ToString()}); });
}

Json Moves::Receive(const Json& call) {
  const Cleanup busy = MarkBusy(call.at("move"));
  // If this node has no room, refuse before the download.
  context_.services.admission.Promise({1, 0});
  const std::string id = call.at("id");
  const TemporaryDirectory parcel(directory_);
  const std::string layer = LayerRef::Parse(call.at("layer").get<std::string>()).ToString();
  for (const std::string name : call.at("files")) {
    CheckName(name, "a file of a move");
    const Path file = parcel.path() / name;
    WriteFile(file, "", 0600);
    RunLayerTool(context_.layers.usual(), {"cat", layer, name, "--output=" + file.native()});
  }
  moved_in_.Add(id);
  context_.sandboxes.Receive(id, parcel.path());
  return Json::object();
}

Json Moves::Settle(const Json& call) {
  const std::string move = call.at("move");
  {
    const std::scoped_lock lock(mutex_);
    if (busy_.contains(move)) Fail(ErrorKind::kUnavailable, "it is still arriving");
    refused_.insert(move);
  }
  try {
    const Fd file = context_.services.logs.OpenLog(call.at("id"));
    const MappedFile log(PathOfFd(file.get()));
    return {{"arrived", log.bytes().find(move) != std::string_view::npos}};
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kNotFound) throw;
    return {{"arrived", false}};
  }
}

void Moves::SettleOpenMoves() {
  for (const auto& sandbox : context_.sandboxes.List()) {
    const std::optional<Move> move = sandbox->move();
    if (!move) continue;
    BestEffort([&] {
      const Cleanup busy = MarkBusy(move->id);
      if (!IsOpen(*sandbox, *move)) return;
      if (const auto arrived = AskTarget(*sandbox))
        BuildResult(*sandbox, *arrived, "its move was interrupted");
    });
  }
}

void Moves::Start() {
  settler_ = std::jthread([this](const std::stop_token& stop) {
    for (; !stop.stop_requested(); SleepUnlessStopped(kSettleInterval, stop)) SettleOpenMoves();
  });
}

}  // namespace dsec
