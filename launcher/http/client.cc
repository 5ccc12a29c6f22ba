#include "launcher/http/client.h"

#include <atomic>
#include <deque>
#include <mutex>

#include "base/socket.h"
#include "base/text.h"
#include "launcher/http/address.h"
#include "launcher/http/message.h"

namespace dsec::http {
namespace {

constexpr size_t kMaxIdleConnections = 64;
// Well below a server's own limit, so that it does not close one just as we use it.
constexpr std::chrono::seconds kMaxIdleTime{30};

bool RemovePrefix(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

}  // namespace

// Where the server is, and the idle connections to it.
class Client::Pool {
 public:
  Pool(std::string url, ClientOptions options)
      : url_(std::move(url)), options_(std::move(options)) {
    std::string_view rest = url_;
    if (RemovePrefix(rest, "unix:") && !rest.empty()) {
      socket_path_ = std::filesystem::absolute(rest);
      return;
    }
    const bool secure = RemovePrefix(rest, "https://");
    if (!secure && !RemovePrefix(rest, "http://")) {
      Fail(ErrorKind::kUsage,
           "\"{}\" is not a URL; write http://HOST:PORT, https://HOST:PORT or unix:PATH",
           Printable(url_));
    }
    while (rest.ends_with('/')) rest.remove_suffix(1);
    authority_ = rest.substr(0, rest.find('/'));
    prefix_ = rest.substr(authority_.size());
    address_ = Address::Parse(authority_, secure ? 443 : 80);
    if (secure) {
      tls_ = TlsContext::ForClient(options_.ca_file, options_.certificate, options_.private_key);
    }
  }

  const std::string& url() const { return url_; }

  std::string FormatHead(const Request& request) const {
    const std::string target = prefix_ + request.target;
    for (const unsigned char c : request.method + target) {
      if (c <= ' ') Fail(ErrorKind::kUsage, "\"{}\" is not encoded for a URL", Printable(target));
    }
    std::string head =
        fmt::format("{} {} HTTP/1.1\r\nHost: {}\r\n", request.method, target, authority_);
    for (const auto& [name, value] : request.headers) head += FormatField(name, value);
    if (!request.upgrade.empty()) {
      head += "Connection: Upgrade\r\n" + FormatField("Upgrade", request.upgrade);
    }
    if (request.write_body) {
      head += "Transfer-Encoding: chunked\r\n";
    } else if (!request.body.empty() || request.method == "POST" || request.method == "PUT") {
      head += fmt::format("Content-Length: {}\r\n", request.body.size());
    }
    return head + "\r\n";
  }

  std::unique_ptr<Socket> Take() {
    while (std::unique_ptr<Socket> socket = TakeIdle()) {
      if (!socket->Readable()) return socket;  // Otherwise the server has closed it.
    }
    try {
      return Connect();
    } catch (const Error& error) {
      throw NotSentError(error.Within("cannot reach " + url_));
    }
  }

  void Keep(std::unique_ptr<Socket> socket) {
    socket->Shrink();
    socket->SetWatchdog(nullptr);
    const std::scoped_lock lock(mutex_);
    idle_.push_back({std::move(socket), Clock::now()});
    if (idle_.size() > kMaxIdleConnections) idle_.pop_front();
  }

 private:
  struct Idle {
    std::unique_ptr<Socket> socket;
    Clock::time_point since;
  };

  std::unique_ptr<Socket> TakeIdle() {
    const std::scoped_lock lock(mutex_);
    while (!idle_.empty() && Clock::now() - idle_.front().since > kMaxIdleTime) idle_.pop_front();
    if (idle_.empty()) return nullptr;
    std::unique_ptr<Socket> socket = std::move(idle_.back().socket);
    idle_.pop_back();
    return socket;
  }

  std::unique_ptr<Socket> Connect() const {
    Fd fd =
        socket_path_.empty() ? Dial(address_, options_.connect_timeout) : ConnectTo(socket_path_);
    if (!fd) Fail(ErrorKind::kUnavailable, "nothing listens there");
    auto socket = std::make_unique<Socket>(std::move(fd));
    socket->SetPatience({}, Clock::now() + options_.connect_timeout);
    if (tls_) socket->StartTls(*tls_, address_.host);
    return socket;
  }

  const std::string url_;
  const ClientOptions options_;
  Path socket_path_;
  Address address_;
  std::string authority_ = "localhost";
  std::string prefix_;
  std::optional<TlsContext> tls_;

  std::mutex mutex_;       // Guards all below.
  std::deque<Idle> idle_;  // Oldest first.
};

// One request and its response.
class Client::Call final : public Response {
 public:
  Call(std::shared_ptr<Pool> pool, const Request& request) : pool_(std::move(pool)) {
    std::string head = pool_->FormatHead(request);
    socket_ = pool_->Take();
    socket_->SetPatience(request.stall_timeout);
    socket_->SetWatchdog(request.while_waiting);
    Transmit(std::move(head), request);
    do {
      reader_ = MessageReader::ForResponse(*socket_, request.method == "HEAD");
      Receive([this] {
        if (!reader_->ReadHead()) Fail(ErrorKind::kUnavailable, "it closed the connection");
      });
    } while (reader_->head().status < 200 && reader_->head().status != 101);
  }

  ~Call() override {
    if (spoiled_ || status() == 101 || remaining() != 0U || !reader_->keep_alive()) return;
    BestEffort([this] { pool_->Keep(std::move(socket_)); });
  }

  int status() const override { return reader_->head().status; }
  std::optional<std::string> Header(std::string_view name) const override {
    return reader_->head().Find(name);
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
    socket_->SetPatience({});
    return *socket_;
  }

  void Abort() override {
    spoiled_ = true;
    socket_->Abort();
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

  // Stops short, without an error, if there is an answer to read, which will say why.
  void Transmit(std::string head, const Request& request) {
    // It stays set if a write throws, which tells that from a failure of the body's source.
    const auto write = [this](const auto& action) {
      spoiled_ = true;
      action();
      spoiled_ = false;
    };
    try {
      write([&] { socket_->Write(std::move(head), request.body); });
      if (!request.write_body) return;
      request.write_body([&](std::string_view part) {
        write([&] {
          if (socket_->Readable()) Fail(ErrorKind::kUnavailable, "it stopped reading");
          WriteChunk(*socket_, part);
        });
      });
      write([this] { WriteLastChunk(*socket_); });
    } catch (const Error& error) {
      if (!spoiled_) throw;
      if (!socket_->Readable()) throw error.Within("cannot send to " + pool_->url());
    }
  }

  const std::shared_ptr<Pool> pool_;
  std::unique_ptr<Socket> socket_;
  std::unique_ptr<MessageReader> reader_;
  std::atomic<bool> spoiled_ = false;  // Whether the connection is unfit for another request.
};

Client::Client(std::string url, ClientOptions options)
    : pool_(std::make_shared<Pool>(std::move(url), std::move(options))) {}

const std::string& Client::url() const { return pool_->url(); }

std::unique_ptr<Response> Client::Send(const Request& request) const {
  return std::make_unique<Call>(pool_, request);
}

}  // namespace dsec::http
