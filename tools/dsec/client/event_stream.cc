#include "tools/dsec/client/event_stream.h"

#include <array>
#include <nlohmann/json.hpp>
#include <thread>

#include "base/backoff.h"
#include "base/encoding/base64.h"
#include "base/text.h"

namespace dsec {
namespace {

// We give up after this many connections in a row break without delivering a new event.
constexpr int kMaxFruitlessStreams = 10;
constexpr Duration kFirstReconnectPause{20};
constexpr Duration kLongestReconnectPause{500};

std::string DecodeBase64(std::string_view text) {
  std::optional<std::string> bytes = FromBase64(text);
  if (!bytes) Fail("the server sent output that is not base64");
  return std::move(*bytes);
}

std::string Explain(const Json& command) {
  if (command.contains("message")) return command.at("message");
  if (command.value("outcome", "") == "timeout") return "the command was killed at its timeout";
  std::vector<std::string> limits = command.value("limits_hit", std::vector<std::string>());
  std::erase(limits, "output");  // That limit applies to what is recorded, not to what is streamed.
  if (limits.empty()) return "";
  return "the sandbox reached its limit on " + Join(limits, " and ");
}

}  // namespace

EventStream::EventStream(Api& api, const std::string& id, Json request)
    : api_(api), commands_route_(SandboxRoute(id) + "/commands") {
  request["reply"] = "stream";
  request_ = EncodeJson(request);
  const Json started = NextEvent();
  route_ =
      fmt::format("{}/{}", commands_route_, started.at("command").at("number").get<uint64_t>());
}

std::string EventStream::ReadLine() {
  size_t end = unread_.find('\n');
  while (end == std::string::npos) {
    char block[64 * kKiB];
    const size_t count = response_->Read(block);
    if (count == 0) Fail(ErrorKind::kUnavailable, "the server stopped before the command's end");
    unread_.append(block, count);
    end = unread_.find('\n', unread_.size() - count);
  }
  std::string line = unread_.substr(0, end);
  unread_.erase(0, end + 1);
  return line;
}

Json EventStream::NextEvent() {
  Backoff backoff(kFirstReconnectPause, kLongestReconnectPause);
  for (int streams = 0;;) {
    if (!response_ && route_.empty()) {
      response_ = api_.Send({.method = "POST",
                             .target = commands_route_,
                             .headers = {{"Content-Type", "application/json"}},
                             .body = request_});
    } else if (!response_) {
      response_ = api_.Send({.target = fmt::format("{}/output?stdout={}&stderr={}", route_,
                                                   offsets_[0], offsets_[1])});
    }
    try {
      Json event = ParseAnswer(ReadLine());
      if (route_.empty() || event.value("event", "") != "started") return event;
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kUnavailable || ++streams == kMaxFruitlessStreams) throw;
      was_cut_ = true;
      response_.reset();
      unread_.clear();
      std::this_thread::sleep_for(backoff.Next());
    }
  }
}

std::optional<EventStream::Piece> EventStream::Next() {
  for (;;) {
    const Json event = NextEvent();
    const std::string kind = event.value("event", "");
    if (kind == "ended") {
      exit_code_ = event.at("command").at("exit_code");
      message_ = Explain(event.at("command"));
      return std::nullopt;
    }
    if (kind != "output") continue;
    Piece piece{.is_error = event.at("stream") == "stderr",
                .bytes = event.contains("data") ? event.at("data").get<std::string>()
                                                : DecodeBase64(event.value("data_base64", ""))};
    uint64_t& next = offsets_[piece.is_error ? 1 : 0];
    const uint64_t offset = event.at("offset");
    if (offset > next) piece.omitted = offset - next;
    if (offset < next) piece.bytes.erase(0, next - offset);
    next += piece.omitted + piece.bytes.size();
    return piece;
  }
}

}  // namespace dsec
