#include "launcher/http/client.h"

#include <atomic>
#include <deque>
#include <mutex>

#include "base/socket.h"
#include "base/text.h"
#include "launcher/http/message.h"

namespace dsec::http {
namespace {

constexpr std::string_view kUnixScheme = "unix:";
constexpr size_t kMaxIdleConnections = 64;
// Well below the server's idle timeout, so that it does not close a connection just as we reuse it.
constexpr std::chrono::seconds kMaxIdleTime{30};

}  // namespace

// Where the server is, and the idle connections to it.
class Client::Pool {
 public:
  Pool(std::string url, ClientOptions options)
      : url_(std::move(url)), options_(std::move(options)) {
    if (url_.starts_with(kUnixScheme) && url_ != kUnixScheme) {
      socket_path_ = std::filesystem::absolute(url_.substr(kUnixScheme.size()));
      return;
    }
    base_ = Url::Parse(url_);
    if (base_.is_https)
      tls_ = ClientTls(options_.ca_file, options_.certificate, options_.private_key);
  }

  const std::string& url() const { return url_; }

  beast::http::request_header<> HeadOf(const Request& request) const {
    const std::string target = base_.prefix + request.target;
    for (const unsigned char c : request.method + target) {
      if (c <= ' ') Fail(ErrorKind::kUsage, "\"{}\" is not encoded for a URL", Printable(target));
    }
    beast::http::request_header<> head;
    head.method_string(request.method);
    head.target(target);
    AddField(head, "Host", socket_path_.empty() ? base_.address.ToString() : "localhost");
    for (const auto& [name, value] : request.headers) AddField(head, name, value);
    if (!request.upgrade.empty()) {
      AddField(head, "Connection", "Upgrade");
      AddField(head, "Upgrade", request.upgrade);
    }
    if (request.write_body) {
      AddField(head, "Transfer-Encoding", "chunked");
    } else if (!request.body.empty() || request.method == "POST" || request.method == "PUT") {
      AddField(head, "Content-Length", std::to_string(request.body.size()));
    }
    return head;
  }

  std::shared_ptr<Stream> Take() {
    while (std::shared_ptr<Stream> stream = TakeIdle()) {
      if (!stream->PeerClosed()) return stream;
    }
    try {
      return Connect();
    } catch (const Error& error) {
      throw NotSentError(error.Within("cannot reach " + url_));
    }
  }

  void Keep(std::shared_ptr<Stream> stream) {
    stream->input().shrink_to_fit();
    stream->SetWatchdog(nullptr);
    const std::scoped_lock lock(mutex_);
    idle_.push_back({std::move(stream), Clock::now()});
    if (idle_.size() > kMaxIdleConnections) idle_.pop_front();
  }

 private:
  struct Idle {
    std::shared_ptr<Stream> stream;
    Clock::time_point since;
  };

  std::shared_ptr<Stream> TakeIdle() {
    const std::scoped_lock lock(mutex_);
    while (!idle_.empty() && Clock::now() - idle_.front().since > kMaxIdleTime) idle_.pop_front();
    if (idle_.empty()) return nullptr;
    std::shared_ptr<Stream> stream = std::move(idle_.back().stream);
    idle_.pop_back();
    return stream;
  }

  std::shared_ptr<Stream> Connect() {
    if (!socket_path_.empty()) {
      Fd socket = ConnectTo(socket_path_);
      if (!socket) Fail(ErrorKind::kUnavailable, "nothing listens there");
      return std::make_shared<Stream>(Socket(IoContext(), Protocol(AF_UNIX, 0), socket.Release()));
    }
    std::shared_ptr<Stream> stream = Stream::Connect(base_.address, options_.connect_timeout);
    if (tls_) stream->StartTls(*tls_, base_.address.host);
    return stream;
  }

  const std::string url_;
  const ClientOptions options_;
  Path socket_path_;
  Url base_;
  std::optional<TlsContext> tls_;

  std::mutex mutex_;       // Guards all below.
  std::deque<Idle> idle_;  // Oldest first.
};

// One request and its response.
class Client::Call final : public Response {
 public:
  Call(std::shared_ptr<Pool> pool, const Request& request) : pool_(std::move(pool)) {
    const beast::http::request_header<> head = pool_->HeadOf(request);
    stream_ = pool_->Take();
    stream_->SetTimeouts(request.stall_timeout);
    stream_->SetWatchdog(request.while_waiting);
    Transmit(head, request);
    do {
      reader_.emplace(*stream_, request.method == "HEAD");
      Receive([this] {
        if (!reader_->ReadHead()) Fail(ErrorKind::kUnavailable, "it closed the connection");
      });
    } while (status() < 200 && status() != 101);
  }

  ~Call() override {
    if (spoiled_ || status() == 101 || remaining() != 0U || !reader_->keep_alive()) return;
    BestEffort([this] { pool_->Keep(std::move(stream_)); });
  }

  int status() const override { return static_cast<int>(reader_->head().result_int()); }
  std::optional<std::string> Header(std::string_view name) const override {
    return reader_->Header(name);
  }
  std::optional<uint64_t> remaining() const override { return reader_->remaining(); }

  size_t Read(std::span<char> buffer) override {
    return Receive([&] { return reader_->Read(buffer); });
  }

  std::string ReadBody(size_t limit) override {
    std::optional<std::string> body = Receive([&] { return reader_->ReadRest(limit); });
    if (!body) Fail("the answer from {} is over {}", pool_->url(), FormatSize(limit));
    return std::move(*body);
  }

  Connection& Upgraded() override {
    if (status() != 101) Fail("{} answered {}, and did not upgrade", pool_->url(), status());
    stream_->SetTimeouts({});
    return *stream_;
  }

  void Abort() override {
    spoiled_ = true;
    stream_->Abort();
  }

 private:
  template <typename Action>
  std::invoke_result_t<Action> Receive(const Action& action) {
    try {
      return action();
    } catch (const Error& error) {
      throw error.Within("no whole answer from " + pool_->url());
    }
  }

  // Sends the request. A server may refuse it before reading all of it. In that case this stops
  // early without an error, because the response will give the reason.
  void Transmit(const beast::http::request_header<>& head, const Request& request) {
    // `spoiled_` stays set if a write throws. That distinguishes a failed write from a failure of
    // the body's source.
    const auto write = [this](const std::function<void()>& action) {
      spoiled_ = true;
      action();
      spoiled_ = false;
    };
    try {
      write([&] { WriteMessage(*stream_, head, request.body); });
      if (!request.write_body) return;
      request.write_body([&](std::string_view part) {
        write([&] {
          if (stream_->PeerClosed()) Fail(ErrorKind::kUnavailable, "it stopped reading");
          WriteChunk(*stream_, part);
        });
      });
      write([this] { WriteLastChunk(*stream_); });
    } catch (const Error& error) {
      if (!spoiled_) throw;
      if (!stream_->PeerClosed()) throw error.Within("cannot send to " + pool_->url());
    }
  }

  const std::shared_ptr<Pool> pool_;
  std::shared_ptr<Stream> stream_;
  std::optional<MessageReader<false>> reader_;
  std::atomic<bool> spoiled_ = false;  // Whether the connection is unfit for another request.
};

Client::Client(std::string url, ClientOptions options)
    : pool_(std::make_shared<Pool>(std::move(url), std::move(options))) {}

const std::string& Client::url() const { return pool_->url(); }

std::unique_ptr<Response> Client::Send(const Request& request) const {
  return std::make_unique<Call>(pool_, request);
}

}  // namespace dsec::http
