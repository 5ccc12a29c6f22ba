#include "launcher/fleet/fleet.h"

#include <sys/stat.h>

#include "base/files.h"
#include "launcher/fleet/fleet_wide.h"
#include "launcher/fleet/forward.h"
#include "launcher/fleet/membership.h"
#include "launcher/fleet/moves.h"
#include "launcher/fleet/own_url.h"
#include "launcher/fleet/placement.h"
#include "launcher/fleet/quota_shares.h"
#include "layerstore/format/sha256.h"

namespace dsec {
namespace {

// A request is forwarded along a sandbox's moves. Stale locations could form a loop, so we cap it.
constexpr uint64_t kMaxHops = 8;

std::string IdentityOf(const Path& directory) {
  struct stat status{};
  Check(stat(directory.c_str(), &status), "cannot look at {}", directory.native());
  return Sha256(fmt::format("{} {} {}", ReadFile("/proc/sys/kernel/random/boot_id"), status.st_dev,
                            status.st_ino))
      .Hex()
      .substr(0, 32);
}

class FleetMember : public Fleet {
 public:
  FleetMember(FleetOptions options, ApiContext& context, const Path& directory)
      : options_(std::move(options)),
        context_(context),
        identity_(IdentityOf(directory)),
        view_(
            options_, placer_, [this] { return OwnReport(); }, directory / "fleet.json"),
        moves_(context, view_, placer_, keys_, moved_in_, directory / "moves") {
    context.sandboxes.SetKeyGuard(std::bind_front(&KeyIndex::Claim, &keys_));
    context.services.quotas.SetFleetCheck(std::bind_front(&QuotaShares::Reserve, &quota_shares_));
  }

  void Join() override {
    RequireOwnUrl();
    membership_.Join();
    joined_ = true;
    joined_.notify_all();
    keys_.Start();
    moves_.Start();
  }

  void Handle(Request& request) override {
    const std::vector<std::string>& path = request.exchange().path();
    const bool is_from_node = RequireProtocol(request);
    if (is_from_node) view_.NoteCall(request.exchange().Header(kCallerHeader).value_or(""));
    if (is_from_node && Matches("/fleet/report", path)) {
      return request.Reply(OwnReport().ToJson(options_.token));
    }
    joined_.wait(false);
    if (is_from_node && Matches("/fleet/*", path)) {
      return request.Reply(Answer(path[1], Json::parse(request.BodyText())));
    }
    if (is_from_node) AttachLoad(request);
    Route(request, is_from_node);
  }

 private:
  NodeReport OwnReport() const {
    Quotas::Usage usage = context_.services.quotas.usage();
    return {DescribeNode(context_),      identity_,          incarnation_, usage.sequence,
            std::move(usage.by_project), moved_in_.origins()};
  }

  void RequireOwnUrl() {
    const std::string& url = context_.identity.url;
    try {
      if (view_.Find(view_.self())->Probe().at("incarnation") != incarnation_)
        Fail("another node answers there");
    } catch (const Error& error) {
      Fail(
          "other nodes could not reach this one at {}: {}; check --advertise, and with TLS ca_file",
          url, error.what());
    }
  }

  // Returns whether another node sent the request. Throws if its token or protocol is wrong.
  static bool RequireProtocol(const Request& request) {
    const std::optional<std::string> protocol = request.exchange().Header(kProtocolHeader);
    if (!protocol) return false;
    if (!request.caller().has_servers_token) {
      throw http::StatusError(403, "a call between nodes needs the fleet's token");
    }
    if (*protocol == std::to_string(kFleetProtocol)) return true;
    Fail(ErrorKind::kUsage,
         "node {} speaks protocol {}, and not {}; run DSec releases with the same protocol",
         request.context().identity.name, kFleetProtocol, Excerpt(*protocol));
  }

  Json Answer(const std::string& route, const Json& call) {
    if (route == "holds") return keys_.Holds(call);
    if (route == "locate") return locator_.Locate(call);
    if (route == "receive") return moves_.Receive(call);
    if (route == "settle") return moves_.Settle(call);
    Fail(ErrorKind::kNotFound, "nodes have no call {}", Excerpt(route));
  }

  void Route(Request& request, bool is_from_node) {
    const std::vector<std::string>& path = request.exchange().path();
    const auto is = [&](std::string_view method, std::string_view pattern) {
      return request.exchange().method() == method && Matches(pattern, path);
    };
    if (path.size() > 2 && path[0] == "v1" && path[1] == "sandboxes") {
      const auto owner =
          HopsOf(request) < kMaxHops ? locator_.Find(path[2], is_from_node) : nullptr;
      if (owner) return Forward(request, *owner, placer_);
      return is("POST", "/v1/sandboxes/*/move") ? moves_.Send(request) : Dispatch(request);
    }
    if (is("POST", "/v1/sandboxes") || is("POST", "/v1/calls")) {
      return is_from_node ? placement_.Take(request) : placement_.Place(request);
    }
    if (Matches("/v1/nodes/*/drain", path)) return Drain(request, is_from_node);
    if (is_from_node) return Dispatch(request);
    if (is("GET", "/v1/sandboxes")) return ListEverywhere(request, view_, keys_);
    for (const char* route : {"/v1/jobs/pause", "/v1/jobs/resume", "/v1/jobs/remove"}) {
      if (is("POST", route)) return ActOnJobEverywhere(request, view_);
    }
    if (is("GET", "/v1/uses")) return SumUses(request, view_);
    if (is("GET", "/v1/nodes")) return ListNodes(request, view_);
    Dispatch(request);
  }

  void Drain(Request& request, bool is_from_node) {
    request.RequireOperator();
    const std::shared_ptr<Peer> node = view_.Find(request.exchange().path()[2]);
    if (!node) return Dispatch(request);
    is_from_node ? Dispatch(request) : Forward(request, *node, placer_);
    // Refresh our view now, so that a create that follows at once sees the node's new state.
    view_.Probe(*node);
  }

  const FleetOptions options_;
  ApiContext& context_;
  const std::string identity_;
  const std::string incarnation_ = RandomHex(8);
  std::atomic<bool> joined_ = false;
  MovedInOrigins moved_in_{context_.services};
  Placer placer_{options_.placement};
  FleetView view_;
  Membership membership_{options_, context_.services, view_, placer_};
  KeyIndex keys_{membership_, view_, context_.sandboxes};
  QuotaShares quota_shares_{membership_, view_, context_.services.quotas};
  SandboxLocator locator_{context_, view_};
  Placement placement_{context_, view_, placer_, keys_};
  Moves moves_;
};

}  // namespace

std::unique_ptr<Fleet> MakeFleet(const FleetOptions& options, ApiContext& context,
                                 const Path& directory) {
  context.identity.url = ChooseOwnUrl(context.identity.url, options.etcd.urls.front());
  return std::make_unique<FleetMember>(options, context, directory);
}

}  // namespace dsec
