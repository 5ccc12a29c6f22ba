#include "launcher/fleet/peer.h"

#include "launcher/fleet/report.h"
#include "launcher/http/server.h"

namespace dsec {
namespace {

// Long enough for one lost SYN to be sent again.
constexpr Duration kProbeTimeout{1500};
constexpr size_t kMaxAnswerBytes = kGiB;

}  // namespace

Peer::Peer(std::string name, std::string url, std::string caller, const FleetOptions& options)
    : name_(std::move(name)),
      caller_(std::move(caller)),
      token_(options.token),
      client_(std::move(url), {.ca_file = options.ca_file, .connect_timeout = kProbeTimeout}) {}

void Peer::Sign(http::Request& request) const {
  request.headers.emplace_back("Authorization", "Bearer " + token_);
  request.headers.emplace_back(kProtocolHeader, std::to_string(kFleetProtocol));
  request.headers.emplace_back(kCallerHeader, caller_);
}

void Peer::RequireHealth(Health give_up_at) const {
  const Health now = health;
  if (now < give_up_at) return;
  Fail(ErrorKind::kUnavailable, "node {} {}", name_,
       now == Health::kLost ? "is lost" : "does not answer");
}

std::unique_ptr<http::Response> Peer::Send(http::Request request, Health give_up_at) {
  try {
    RequireHealth(give_up_at);
  } catch (const Error& error) {
    throw http::NotSentError(error);
  }
  Sign(request);
  request.stall_timeout.reset();
  request.while_waiting = [this, give_up_at, callers = std::move(request.while_waiting)] {
    doubted = true;
    RequireHealth(give_up_at);
    if (callers) callers();
  };
  try {
    return client_.Send(request);
  } catch (const http::NotSentError& error) {
    doubted = true;
    throw http::NotSentError(Error(
        ErrorKind::kUnavailable, fmt::format("node {} does not answer: {}", name_, error.what())));
  } catch (const Error&) {
    doubted = true;
    throw;
  }
}

Json Peer::ReadAnswer(http::Response& response) {
  Json answer = Json::parse(response.ReadBody(kMaxAnswerBytes), nullptr, false);
  if (response.status() < 300 && answer.is_object()) return answer;
  std::string message =
      fmt::format("status {} came from something other than a DSec node", response.status());
  const bool is_ours = BestEffort([&] { message = answer.at("error").at("message"); });
  throw http::StatusError(is_ours ? response.status() : 502, message);
}

Json Peer::Call(const std::string& route, const Json& body, Health give_up_at) {
  const std::string text = ToText(body);
  return ReadAnswer(*Send({"POST", "/fleet/" + route, {}, text}, give_up_at));
}

Json Peer::Probe() {
  http::Request request{
      .method = "POST", .target = "/fleet/report", .stall_timeout = kProbeTimeout};
  Sign(request);
  return ReadAnswer(*client_.Send(request));
}

void FailLost(const std::string& node, const std::string& sandbox) {
  throw http::StatusError(
      410, fmt::format("sandbox {} is lost: node {} has dropped out of the fleet", Excerpt(sandbox),
                       Excerpt(node)));
}

}  // namespace dsec
