#include "launcher/fleet/placement.h"

#include "launcher/fleet/forward.h"

namespace dsec {
namespace {

// These statuses mean that the node did nothing, and that another may be asked. Clients never see
// them.
constexpr int kTryAnotherNode = 421;
constexpr int kNotInTheCloud = 424;

// The header carries Placer::Pick::ceiling, in millionths.
constexpr const char* kCeilingHeader = "DSec-Ceiling";
constexpr double kCeilingScale = 1e6;
constexpr const char* kLayersHeader = "DSec-Layers";

bool IsCall(const Request& request) { return request.exchange().path().at(1) == "calls"; }

SandboxSpec ReadSpec(Request& request) {
  Fields body = request.Body();
  const Limits& usual = request.context().default_limits;
  if (!IsCall(request)) {
    SandboxSpec spec = ReadCreateRequest(body, usual);
    body.ExpectNoMore();
    return spec;
  }
  std::optional<Fields> sandbox = body.Object("sandbox");
  if (!sandbox) Fail(ErrorKind::kUsage, R"(a call needs both "sandbox" and "run")");
  SandboxSpec spec = ReadSandboxOptions(*sandbox, usual);
  spec.backend = "fncall";
  return spec;
}

void ReplyWithEarlier(const Request& request, const SandboxSpec& asked, const Json& earlier) {
  RequireSameOptions(asked, ReadDescription(earlier));
  request.Reply(earlier);
}

std::string MessageOf(http::Response& response) {
  try {
    return ToText(Peer::ReadAnswer(response));
  } catch (const Error& error) {
    return error.what();
  }
}

}  // namespace

Placement::Placement(ApiContext& context, FleetView& view, Placer& placer, KeyIndex& keys)
    : context_(context), view_(view), placer_(placer), keys_(keys) {
  if (context.identity.tier == "cloud")
    cloud_layers_.emplace(context.layers.usual().stores.front());
}

void Placement::Place(Request& request) {
  const SandboxSpec spec = ReadSpec(request);
  Placer::Demand demand{spec.backend, {1, spec.machine.limits.memory_bytes}};
  const Backends& backends = context_.sandboxes.backends();
  if (backends.contains(spec.backend) && !IsCall(request))
    demand.size = LoadOf(spec, *backends.at(spec.backend));
  std::string layers_digest;
  // Ignore a failure. The chosen node may have other stores, and it will report a bad name itself.
  BestEffort([&] {
    const std::vector<LayerRef> layers = context_.layers.Pin(spec.environment).layers;
    std::ranges::transform(layers, std::back_inserter(demand.layers), LayerHash);
    layers_digest = DigestOfLayers(layers);
  });
  const uint64_t sequence = NextSequence();
  placer_.NoteLoad(view_.self(), sequence, context_.services.admission.promised());

  std::string reason = "every node is full, drained or out of reach";
  while (const std::optional<Placer::Pick> pick = placer_.Choose(demand)) {
    const auto refusal = Offer(request, spec, *pick, layers_digest, demand);
    if (!refusal) return;
    reason = fmt::format("the last to refuse was {}: {}", pick->node, *refusal);
    demand.NoteRefusal(*pick);
  }
  if (spec.key && !request.key_use().is_first) {
    if (const auto earlier = keys_.Find(ScopedKey(request.caller().project, *spec.key)))
      return ReplyWithEarlier(request, spec, *earlier);
  }
  Fail(ErrorKind::kUnavailable, "the fleet has no room: {}", reason);
}

std::optional<std::string> Placement::Offer(Request& request, const SandboxSpec& spec,
                                            const Placer::Pick& pick,
                                            const std::string& layers_digest,
                                            Placer::Demand& demand) {
  const std::shared_ptr<Peer> peer = view_.Find(pick.node);
  if (!peer) return "it has left";
  http::Request offer = CopyForForwarding(request);
  offer.body = request.BodyText();
  offer.while_waiting = request.Watchdog();
  if (!layers_digest.empty()) offer.headers.emplace_back(kLayersHeader, layers_digest);
  if (pick.ceiling) {
    offer.headers.emplace_back(kCeilingHeader,
                               fmt::format("{:.0f}", *pick.ceiling * kCeilingScale));
  }
  std::unique_ptr<http::Response> response;
  try {
    response = peer->Send(offer, Health::kLost);
  } catch (const http::NotSentError& error) {
    return error.what();
  } catch (const Error& error) {
    // The node may have created the sandbox. With a key, it is safe to go on, because the next node
    // will find that sandbox. But no node looks for a key that the client marked as new, so in that
    // case the client must be told that the outcome is unknown.
    if (!spec.key || request.key_use().is_first || request.exchange().ClientGone())
      FailWithUnknownOutcome(*peer, error);
    return error.what();
  }
  NoteAttachedLoad(*response, *peer, placer_);
  if (response->status() == kNotInTheCloud) demand.may_be_cloud = false;
  if (response->status() == kNotInTheCloud || response->status() == kTryAnotherNode) {
    return MessageOf(*response);
  }
  try {
    RelayAnswer(*response, request.exchange());
  } catch (const Error& error) {
    FailWithUnknownOutcome(*peer, error);
  }
  return {};
}

void Placement::Take(Request& request) {
  const http::Exchange& exchange = request.exchange();
  const SandboxSpec spec = ReadSpec(request);
  const Admission& admission = context_.services.admission;
  if (const auto ceiling = exchange.Header(kCeilingHeader);
      ceiling && Fullness(admission.promised(), admission.capacity()) * kCeilingScale >
                     static_cast<double>(ParseCount(Excerpt(*ceiling), 0, INT64_MAX))) {
    throw http::StatusError(kTryAnotherNode, "it is fuller than the others");
  }
  if (cloud_layers_) {
    const std::optional<std::string> layers = cloud_layers_->Find(spec.environment);
    if (!layers || layers != exchange.Header(kLayersHeader).value_or(*layers)) {
      throw http::StatusError(kNotInTheCloud,
                              fmt::format("the cloud's store lacks {}; `dsec-sync` copies it there",
                                          Excerpt(spec.environment)));
    }
  }
  try {
    Dispatch(request);
  } catch (const KeyHeldElsewhere& held) {
    ReplyWithEarlier(request, spec, held.description());
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kUnavailable) throw;
    throw http::StatusError(kTryAnotherNode, error.what());
  }
}

}  // namespace dsec
