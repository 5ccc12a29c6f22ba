#include "launcher/http/server.h"

#include <boost/asio/post.hpp>
#include <condition_variable>
#include <mutex>
#include <set>

#include "base/socket.h"
#include "base/thread_pool.h"
#include "launcher/http/server_exchange.h"

namespace dsec::http {
namespace {

// Allows several requests for each sandbox of a full node. Further requests wait in a queue.
constexpr size_t kMaxRequestsInProgress = 16384;

}  // namespace

// The I/O thread accepts connections and watches the idle ones. Each request runs on a worker.
class Server::State {
 public:
  explicit State(ServerOptions options) : options_(std::move(options)) {
    if (!options_.certificate.empty() || !options_.private_key.empty())
      tls_ = ServerTls(options_.certificate, options_.private_key);
    if (options_.listen.starts_with('/')) {
      if (tls_) Fail(ErrorKind::kUsage, "TLS needs HOST:PORT, not the socket {}", options_.listen);
      acceptor_.assign(Protocol(AF_UNIX, 0), ListenAt(options_.listen).Release());
      url_ = "unix:" + options_.listen;
    } else {
      Address address = Address::Parse(options_.listen);
      acceptor_ = Listen(address);
      url_ = (tls_ ? "https://" : "http://") + address.ToString();
    }
  }

  ~State() {
    BestEffort([this] {
      OnIoThread([this] {
        acceptor_.close();
        retry_.cancel();
      });
    });
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return !accepting_; });
    for (const auto& stream : streams_) stream->Abort();
    changed_.wait(lock, [this] { return streams_.empty(); });
    lock.unlock();
    // Wait for the I/O thread, which may still be inside workers_.Run().
    BestEffort([] { OnIoThread([] {}); });
  }

  const std::string& url() const { return url_; }

  void Start(std::function<void(Exchange&)> handler) {
    handler_ = std::move(handler);
    OnIoThread([this] { Accept(); });
  }

 private:
  void Accept() {
    const std::scoped_lock lock(mutex_);
    accepting_ = acceptor_.is_open();
    if (!accepting_) return changed_.notify_all();
    acceptor_.async_accept([this](const ErrorCode& code, Socket accepted) {
      if (!code) BestEffort([&] { Add(std::make_shared<Stream>(std::move(accepted))); });
      if (!code || !acceptor_.is_open()) return Accept();
      retry_.expires_after(kPauseAfterFailedAccept);
      retry_.async_wait([this](const ErrorCode& /*cancelled*/) { Accept(); });
    });
  }

  void Add(const std::shared_ptr<Stream>& stream) {
    const std::scoped_lock lock(mutex_);
    streams_.insert(stream);
    AwaitRequest(*stream, options_.header_timeout);
  }

  void AwaitRequest(Stream& stream, Duration timeout) {
    stream.WhenReadable(timeout,
                        [this, &stream] { workers_.Run([this, &stream] { Serve(stream); }); });
  }

  void Serve(Stream& stream) {
    bool is_open = false;
    const bool sound = BestEffort([&] {
      if (tls_ && !stream.has_tls()) {
        stream.SetTimeouts({}, Clock::now() + options_.header_timeout);
        stream.StartTls(*tls_);
        is_open = true;
      } else {
        do {
          is_open = ServeRequest(stream, options_, handler_);
        } while (is_open && stream.input().size() > 0);
      }
      if (is_open) AwaitRequest(stream, options_.idle_timeout);
    });
    if (sound && is_open) return;
    // Shut the socket down. Closing it is not enough while a forked child also has the descriptor.
    stream.Abort();
    const std::scoped_lock lock(mutex_);
    streams_.erase(stream.shared_from_this());
    changed_.notify_all();
  }

  const ServerOptions options_;
  std::optional<TlsContext> tls_;
  Acceptor acceptor_{IoContext()};
  asio::steady_timer retry_{IoContext()};
  std::string url_;
  std::function<void(Exchange&)> handler_;

  std::mutex mutex_;  // Guards the two below.
  bool accepting_ = false;
  std::set<std::shared_ptr<Stream>> streams_;
  std::condition_variable changed_;

  ThreadPool workers_{kMaxRequestsInProgress};
};

Server::Server(ServerOptions options) : state_(std::make_unique<State>(std::move(options))) {}

Server::~Server() = default;

std::string Server::url() const { return state_->url(); }

void Server::Start(std::function<void(Exchange&)> handler) { state_->Start(std::move(handler)); }

}  // namespace dsec::http
