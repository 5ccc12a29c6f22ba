#include "launcher/fleet/forward.h"

#include "base/text.h"
#include "launcher/http/connection.h"

namespace dsec {
namespace {

constexpr const char* kHopsHeader = "DSec-Hops";
constexpr const char* kLoadHeader = "DSec-Load";
// A body up to this size is forwarded in one write.
constexpr size_t kSmallBody = 64 * kKiB;

uint64_t CountIn(const http::Exchange& exchange, const char* header) {
  return ParseCount(Excerpt(exchange.Header(header).value_or("0")), 0, INT64_MAX);
}

template <typename Source>
void Pump(Source& source, const http::PartWriter& write) {
  std::string block(kSmallBody, '\0');
  while (const size_t count = source.Read(block)) write({block.data(), count});
}

}  // namespace

uint64_t HopsOf(const Request& request) {
  return request.caller().has_servers_token ? CountIn(request.exchange(), kHopsHeader) : 0;
}

http::Request CopyForForwarding(const Request& request) {
  http::Request again{request.exchange().method(), request.exchange().target()};
  again.headers = {{kHopsHeader, std::to_string(HopsOf(request) + 1)}};
  if (request.caller().project != kOperator)
    again.headers.emplace_back(kProjectHeader, request.caller().project);
  if (request.key_use().is_first) again.headers.emplace_back(kNewKeyHeader, "true");
  return again;
}

void AttachLoad(const Request& request) {
  request.exchange().AddHeader(kLoadHeader, [&admission = request.context().services.admission] {
    const uint64_t sequence = NextSequence();
    const NodeLoad load = admission.promised();
    return fmt::format("{} {} {}", sequence, load.sandboxes, load.memory_bytes);
  });
}

void NoteAttachedLoad(const http::Response& response, const Peer& peer, Placer& placer) {
  const std::string text = response.Header(kLoadHeader).value_or("");
  const std::vector<std::string_view> words = Split(text, ' ');
  if (words.size() < 3) return;
  const auto number = [&](size_t i) { return ParseCount(words[i], 0, INT64_MAX); };
  placer.NoteLoad(peer.name(), number(0), {number(1), number(2)});
}

void RelayAnswer(http::Response& response, http::Exchange& client) {
  const std::string type = response.Header("Content-Type").value_or("");
  if (response.remaining().value_or(UINT64_MAX) <= kSmallBody) {
    return client.Reply(response.status(), type, response.ReadBody(kSmallBody));
  }
  client.BeginReply(response.status(), type);
  Pump(response, [&](std::string_view part) { client.Write(part); });
}

void FailWithUnknownOutcome(const Peer& peer, const Error& cause) {
  throw http::StatusError(
      502, fmt::format("node {} may have got the request: {}", peer.name(), cause.what()));
}

void Forward(Request& request, Peer& peer, Placer& placer) {
  http::Exchange& client = request.exchange();
  http::Request again = CopyForForwarding(request);
  again.upgrade = client.Header("Upgrade").value_or("");
  // Do not watch an upgraded client, because one that has stopped sending may still be reading.
  if (again.upgrade != "tcp") again.while_waiting = request.Watchdog();
  if (client.Header("Transfer-Encoding") || CountIn(client, "Content-Length") > kSmallBody) {
    again.write_body = [&](const http::PartWriter& write) { Pump(client, write); };
  } else {
    again.body = request.BodyText();
  }
  try {
    const std::unique_ptr<http::Response> response = peer.Send(again, Health::kLost);
    NoteAttachedLoad(*response, peer, placer);
    if (response->status() != 101) return RelayAnswer(*response, client);
    http::Relay(client.Upgrade(again.upgrade), response->Upgraded());
  } catch (const http::NotSentError&) {
    throw;
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kUnavailable) throw;
    FailWithUnknownOutcome(peer, error);
  }
}

}  // namespace dsec
