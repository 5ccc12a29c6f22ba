#include "launcher/http/server_exchange.h"

#include "base/text.h"
#include "launcher/http/message.h"
#include "launcher/http/url.h"

namespace dsec::http {
namespace {

// Up to this much of a body that nobody read is skipped, to keep the connection.
constexpr uint64_t kMaxSkippedBytes = 64 * kKiB;
// Closing with input unread resets the connection, and the client may then lose our answer.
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
  ServerExchange(Socket& socket, const ServerOptions& options)
      : socket_(socket), options_(options), reader_(MessageReader::ForRequest(socket)) {}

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
    if (stage_ == Stage::kStreaming && head().http_1_1 && method() != "HEAD") {
      WriteLastChunk(socket_);
    }
    socket_.SetPatience({}, Clock::now() + kLingerTime);
    if (keep_) return reader_->ReadRest(kMaxSkippedBytes).has_value();
    Linger();
    return false;
  }

  const std::string& method() const override { return head().method; }
  const std::string& target() const override { return head().target; }
  const std::vector<std::string>& path() const override { return target_.path; }
  const std::multimap<std::string, std::string>& query() const override { return target_.query; }
  std::optional<std::string> Header(std::string_view name) const override {
    return head().Find(name);
  }

  size_t Read(std::span<char> buffer) override {
    InviteBody();
    return Receive([&] { return reader_->Read(buffer); });
  }

  std::string ReadBody(size_t limit) override {
    if (reader_->remaining().value_or(0) <= limit) InviteBody();
    std::optional<std::string> body = Receive([&] { return reader_->ReadRest(limit); });
    if (!body) throw StatusError(413, "the request's body is over " + FormatSize(limit));
    return std::move(*body);
  }

  void AddHeader(std::string name, std::function<std::string()> value) override {
    added_headers_.emplace_back(std::move(name), std::move(value));
  }

  void Reply(int status, std::string_view content_type, std::string_view body) override {
    const bool bodiless = status == 204 || status == 304;
    std::string head = Begin(status, content_type,
                             bodiless ? "" : fmt::format("Content-Length: {}\r\n", body.size()));
    socket_.Write(std::move(head), bodiless || method() == "HEAD" ? "" : body);
    stage_ = Stage::kAnswered;
  }

  void BeginReply(int status, std::string_view content_type) override {
    socket_.Write(
        Begin(status, content_type, head().http_1_1 ? "Transfer-Encoding: chunked\r\n" : ""));
    // The reader may be a pager, which stalls for as long as its user likes.
    socket_.SetPatience({});
    stage_ = Stage::kStreaming;
  }

  void Write(std::string_view part) override {
    if (stage_ != Stage::kStreaming) Fail("a part was written outside of a reply in parts");
    if (method() == "HEAD") return;
    if (head().http_1_1) {
      WriteChunk(socket_, part);
    } else {
      socket_.Write(part);
    }
  }

  Connection& Upgrade(std::string_view protocol) override {
    if (reader_->remaining() != 0U) throw StatusError(400, "a request to upgrade takes no body");
    socket_.Write(Begin(101, {}, "Connection: Upgrade\r\n" + FormatField("Upgrade", protocol)));
    socket_.SetPatience({});
    return socket_;
  }

  bool ClientGone() override { return socket_.PeerClosed(); }

 private:
  enum class Stage { kUnanswered, kBegun, kStreaming, kAnswered };

  const Head& head() const { return reader_->head(); }

  // Runs one of the reader's calls, whose failure is the client's doing.
  template <typename Call>
  std::invoke_result_t<Call> Receive(const Call& call) {
    try {
      return call();
    } catch (const Error& error) {
      in_step_ = keep_ = false;
      if (error.kind() != ErrorKind::kDamaged) throw error.Within("cannot read the request");
      throw StatusError(error.error_number() == EMSGSIZE ? 431 : 400, error.what());
    }
  }

  bool ReadHead() {
    socket_.SetPatience({}, Clock::now() + options_.header_timeout);
    // A connection that breaks between requests is owed no answer.
    if (socket_.buffered().empty() && !BestEffort([this] { socket_.Fill(); })) return false;
    if (!Receive([this] { return reader_->ReadHead(); })) return false;
    socket_.SetPatience(options_.stall_timeout);
    in_step_ = true;
    awaits_invitation_ = head().http_1_1 && reader_->remaining() != 0U &&
                         EqualIgnoringCase(Header("Expect").value_or(""), "100-continue");
    target_ = Target::Parse(target());
    return true;
  }

  void InviteBody() {
    if (stage_ == Stage::kUnanswered && std::exchange(awaits_invitation_, false)) {
      socket_.Write("HTTP/1.1 100 Continue\r\n\r\n");
    }
  }

  // Returns the response's head, and settles whether the connection is kept.
  std::string Begin(int status, std::string_view content_type, const std::string& fields) {
    if (stage_ != Stage::kUnanswered) Fail("a request was answered twice");
    std::string text = fmt::format("HTTP/1.1 {} {}\r\n{}", status, ReasonPhrase(status), fields);
    if (!content_type.empty()) text += FormatField("Content-Type", content_type);
    for (const auto& [name, value] : added_headers_) text += FormatField(name, value());
    if (status == 401) text += "WWW-Authenticate: Bearer\r\n";
    keep_ = in_step_ && status != 101 && head().http_1_1 && reader_->keep_alive() &&
            !awaits_invitation_ && reader_->remaining().value_or(UINT64_MAX) <= kMaxSkippedBytes;
    if (!keep_ && status != 101) text += "Connection: close\r\n";
    stage_ = Stage::kBegun;
    if (options_.on_response) options_.on_response(status);
    return text + "\r\n";
  }

  void Linger() {
    const Clock::time_point deadline = Clock::now() + kLingerTime;
    socket_.CloseWrite();
    while (Clock::now() < deadline && socket_.Fill()) socket_.Consume(socket_.buffered().size());
  }

  Socket& socket_;
  const ServerOptions& options_;
  const std::unique_ptr<MessageReader> reader_;
  Target target_;
  std::vector<std::pair<std::string, std::function<std::string()>>> added_headers_;
  Stage stage_ = Stage::kUnanswered;
  bool in_step_ = false;  // Whether we know where in the request we are.
  bool awaits_invitation_ = false;
  bool keep_ = false;
};

}  // namespace

bool ServeRequest(Socket& socket, const ServerOptions& options,
                  const std::function<void(Exchange&)>& handler) {
  return ServerExchange(socket, options).Run(handler);
}

}  // namespace dsec::http
