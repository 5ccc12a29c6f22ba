#include "launcher/http/server_exchange.h"

#include "base/text.h"
#include "launcher/http/message.h"
#include "launcher/http/url.h"

namespace dsec::http {
namespace {

// If a handler leaves at most this much of a body unread, we skip it and keep the connection.
constexpr uint64_t kMaxSkippedBytes = 64 * kKiB;
// How long we keep reading before we close. Closing with unread input resets the connection, and
// the client may then lose our answer.
constexpr Duration kLingerTime{5000};

int StatusOf(const std::exception& exception) {
  if (const auto* error = dynamic_cast<const StatusError*>(&exception)) return error->status();
  const auto* error = dynamic_cast<const Error*>(&exception);
  if (error == nullptr) return 500;
  switch (error->kind()) {
    case ErrorKind::kUsage:
      return 400;
    case ErrorKind::kForbidden:
      return 403;
    case ErrorKind::kNotFound:
      return 404;
    case ErrorKind::kConflict:
      return 409;
    case ErrorKind::kContent:
      return 422;
    case ErrorKind::kUnavailable:
      return 503;
    default:
      return 500;
  }
}

std::string_view CodeOf(int status) {
  if (status == 401) return "unauthorized";
  if (status == 403) return "forbidden";
  if (status == 404) return "not_found";
  if (status == 409) return "conflict";
  if (status == 410) return "lost";
  if (status == 422) return "sandbox_content";
  if (status == 502) return "in_doubt";
  if (status == 413 || status == 431) return "too_large";
  if (status == 503) return "unavailable";
  return status < 500 ? "invalid" : "failed";
}

std::string ErrorBody(int status, std::string_view message) {
  std::string quoted;
  for (const char c : Printable(message)) {
    if (c == '"' || c == '\\') quoted += '\\';
    quoted += c;
  }
  return fmt::format(R"({{"error":{{"code":"{}","message":"{}","retryable":{}}}}})"
                     "\n",
                     CodeOf(status), quoted, status == 503);
}

class ServerExchange final : public Exchange {
 public:
  ServerExchange(Stream& stream, const ServerOptions& options)
      : stream_(stream), options_(options), reader_(stream) {}

  bool Run(const std::function<void(Exchange&)>& handler) {
    try {
      if (!ReadHead()) return false;
      handler(*this);
      if (stage_ == Stage::kUnanswered) Fail("the request was given no answer");
    } catch (const std::exception& error) {
      if (stage_ == Stage::kUnanswered) {
        const int status = StatusOf(error);
        Reply(status, "application/json",
              ErrorBody(status, options_.describe_error ? options_.describe_error(status, error)
                                                        : error.what()));
      } else if (stage_ != Stage::kAnswered) {
        return false;
      }
    }
    if (stage_ == Stage::kStreaming && is_http_1_1() && method() != "HEAD") {
      WriteLastChunk(stream_);
    }
    stream_.SetTimeouts({}, Clock::now() + kLingerTime);
    if (keeps_connection_) return reader_.ReadRest(kMaxSkippedBytes).has_value();
    Linger();
    return false;
  }

  const std::string& method() const override { return method_; }
  const std::string& target() const override { return raw_target_; }
  const std::vector<std::string>& path() const override { return target_.path; }
  const std::multimap<std::string, std::string>& query() const override { return target_.query; }
  std::optional<std::string> Header(std::string_view name) const override {
    return reader_.Header(name);
  }

  size_t Read(std::span<char> buffer) override {
    SendContinue();
    return Receive([&] { return reader_.Read(buffer); });
  }

  std::string ReadBody(size_t limit) override {
    if (reader_.remaining().value_or(0) <= limit) SendContinue();
    std::optional<std::string> body = Receive([&] { return reader_.ReadRest(limit); });
    if (!body) throw StatusError(413, "the request's body is over " + FormatSize(limit));
    return std::move(*body);
  }

  void AddHeader(std::string name, std::function<std::string()> value) override {
    added_headers_.emplace_back(std::move(name), std::move(value));
  }

  void Reply(int status, std::string_view content_type, std::string_view body) override {
    const bool bodiless = status == 204 || status == 304;
    beast::http::response_header<> head = Begin(status, content_type);
    if (!bodiless) head.set(beast::http::field::content_length, std::to_string(body.size()));
    WriteMessage(stream_, head, bodiless || method() == "HEAD" ? "" : body);
    stage_ = Stage::kAnswered;
  }

  void BeginReply(int status, std::string_view content_type) override {
    beast::http::response_header<> head = Begin(status, content_type);
    if (is_http_1_1()) head.set(beast::http::field::transfer_encoding, "chunked");
    WriteMessage(stream_, head);
    // No timeout: the client may be feeding a pager, which stalls for as long as its user likes.
    stream_.SetTimeouts({});
    stage_ = Stage::kStreaming;
  }

  void Write(std::string_view part) override {
    if (stage_ != Stage::kStreaming) Fail("a part was written outside of a reply in parts");
    if (method() == "HEAD") return;
    if (is_http_1_1()) {
      WriteChunk(stream_, part);
    } else {
      stream_.Write(part);
    }
  }

  Connection& Upgrade(std::string_view protocol) override {
    if (reader_.remaining() != 0U) throw StatusError(400, "a request to upgrade takes no body");
    beast::http::response_header<> head = Begin(101, {});
    head.set(beast::http::field::connection, "Upgrade");
    AddField(head, "Upgrade", protocol);
    WriteMessage(stream_, head);
    stream_.SetTimeouts({});
    return stream_;
  }

  bool ClientGone() override { return stream_.PeerClosed(); }

 private:
  enum class Stage { kUnanswered, kBegun, kStreaming, kAnswered };

  bool is_http_1_1() const { return reader_.head().version() == 11; }

  // Runs one of the reader's calls, and treats a failure as the client's fault.
  template <typename Call>
  std::invoke_result_t<Call> Receive(const Call& call) {
    try {
      return call();
    } catch (const Error& error) {
      is_parsed_ = keeps_connection_ = false;
      if (error.kind() != ErrorKind::kDamaged) throw error.Within("cannot read the request");
      throw StatusError(error.error_number() == EMSGSIZE ? 431 : 400, error.what());
    }
  }

  bool ReadHead() {
    stream_.SetTimeouts({}, Clock::now() + options_.header_timeout);
    if (!Receive([this] { return reader_.ReadHead(); })) return false;
    method_ = reader_.head().method_string();
    raw_target_ = reader_.head().target();
    stream_.SetTimeouts(options_.stall_timeout);
    is_parsed_ = true;
    expects_continue_ = is_http_1_1() && reader_.remaining() != 0U &&
                        beast::iequals(Header("Expect").value_or(""), "100-continue");
    target_ = Target::Parse(target());
    return true;
  }

  void SendContinue() {
    if (stage_ == Stage::kUnanswered && std::exchange(expects_continue_, false)) {
      stream_.Write("HTTP/1.1 100 Continue\r\n\r\n");
    }
  }

  // Returns the response's head, and decides whether to keep the connection.
  beast::http::response_header<> Begin(int status, std::string_view content_type) {
    if (stage_ != Stage::kUnanswered) Fail("a request was answered twice");
    beast::http::response_header<> head;
    head.result(status);
    if (!content_type.empty()) AddField(head, "Content-Type", content_type);
    for (const auto& [name, value] : added_headers_) AddField(head, name, value());
    if (status == 401) head.set(beast::http::field::www_authenticate, "Bearer");
    keeps_connection_ = is_parsed_ && status != 101 && is_http_1_1() && reader_.keep_alive() &&
                        !expects_continue_ &&
                        reader_.remaining().value_or(UINT64_MAX) <= kMaxSkippedBytes;
    if (!keeps_connection_ && status != 101) head.set(beast::http::field::connection, "close");
    stage_ = Stage::kBegun;
    if (options_.on_response) options_.on_response(status);
    return head;
  }

  void Linger() {
    const Clock::time_point deadline = Clock::now() + kLingerTime;
    stream_.CloseWrite();
    for (char block[16 * kKiB]; Clock::now() < deadline && stream_.Read(block) > 0;) {
    }
  }

  Stream& stream_;
  const ServerOptions& options_;
  MessageReader<true> reader_;
  std::string method_;
  std::string raw_target_;
  Target target_;
  std::vector<std::pair<std::string, std::function<std::string()>>> added_headers_;
  Stage stage_ = Stage::kUnanswered;
  bool is_parsed_ = false;  // Whether the request was well formed so far.
  bool expects_continue_ = false;
  bool keeps_connection_ = false;
};

}  // namespace

bool ServeRequest(Stream& stream, const ServerOptions& options,
                  const std::function<void(Exchange&)>& handler) {
  return ServerExchange(stream, options).Run(handler);
}

}  // namespace dsec::http
