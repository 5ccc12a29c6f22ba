#include "launcher/http/server.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include <mutex>
#include <thread>
#include <unordered_map>

#include "base/socket.h"
#include "base/thread_pool.h"
#include "launcher/http/address.h"
#include "launcher/http/server_exchange.h"

namespace dsec::http {
namespace {

// Several for each sandbox of a full node. Further requests wait their turn.
constexpr size_t kMaxRequestsInProgress = 16384;
// A client often asks again at once, and then its request need not change threads.
constexpr Duration kNextRequestWait{2};
// How often idle connections are looked over, and accepting is tried again after it failed.
constexpr Duration kTick{500};

}  // namespace

class Server::State {
 public:
  explicit State(ServerOptions options) : options_(std::move(options)) {
    if (!options_.certificate.empty() || !options_.private_key.empty()) {
      tls_ = TlsContext::ForServer(options_.certificate, options_.private_key);
    }
    if (options_.listen.starts_with('/')) {
      if (tls_) Fail(ErrorKind::kUsage, "TLS needs HOST:PORT, not the socket {}", options_.listen);
      listener_ = ListenAt(options_.listen);
      Check(fcntl(listener_.get(), F_SETFL, O_NONBLOCK), "cannot listen on {}", options_.listen);
      url_ = "unix:" + options_.listen;
    } else {
      Address address = Address::Parse(options_.listen);
      listener_ = ListenOn(address);
      url_ = (tls_ ? "https://" : "http://") + address.ToString();
    }
    Arm(EPOLL_CTL_ADD, listener_.get());
    Arm(EPOLL_CTL_ADD, stop_.get());
  }

  ~State() {
    eventfd_write(stop_.get(), 1);
    if (watcher_.joinable()) watcher_.join();
    listener_.Reset();
    {
      const std::scoped_lock lock(mutex_);
      for (auto& [fd, peer] : peers_) peer.socket.Abort();
    }
    workers_.AwaitIdle();
  }

  const std::string& url() const { return url_; }

  void Start(std::function<void(Exchange&)> handler) {
    handler_ = std::move(handler);
    watcher_ = std::thread([this] { Watch(); });
  }

 private:
  struct Peer {
    explicit Peer(Fd fd) : socket(std::move(fd)) {}

    Socket socket;
    bool greeted = false;
    // When it is closed for being idle. Absent while a thread has it.
    std::optional<Clock::time_point> expires;
  };

  // Has `fd` reported once.
  void Arm(int operation, int fd) {
    epoll_event event{.events = EPOLLIN | EPOLLONESHOT, .data = {.fd = fd}};
    Check(epoll_ctl(epoll_.get(), operation, fd, &event), "cannot watch a connection");
  }

  void Watch() {
    for (Clock::time_point next_tick = Clock::now() + kTick;;) {
      epoll_event events[64];
      const int count = epoll_wait(epoll_.get(), events, std::size(events), kTick.count());
      for (int i = 0; i < count; ++i) {
        const int fd = events[i].data.fd;
        if (fd == stop_.get()) return;
        // If no thread can be started, the request stays queued for one that there is.
        BestEffort([&] { fd == listener_.get() ? Accept() : Dispatch(fd); });
      }
      if (Clock::now() < next_tick) continue;
      next_tick = Clock::now() + kTick;
      BestEffort([this] { Tick(); });
    }
  }

  void Accept() {
    Fd accepted(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (!accepted && errno != EAGAIN && errno != ECONNABORTED) return;
    Arm(EPOLL_CTL_MOD, listener_.get());
    if (!accepted) return;
    const int fd = accepted.get();
    const std::scoped_lock lock(mutex_);
    peers_.try_emplace(fd, std::move(accepted)).first->second.expires =
        Clock::now() + options_.header_timeout;
    Arm(EPOLL_CTL_ADD, fd);
  }

  void Dispatch(int fd) {
    std::unique_lock lock(mutex_);
    Peer& peer = peers_.at(fd);
    peer.expires.reset();
    lock.unlock();
    workers_.Run([this, &peer] { Serve(peer); });
  }

  void Tick() {
    Arm(EPOLL_CTL_MOD, listener_.get());
    const Clock::time_point now = Clock::now();
    const std::scoped_lock lock(mutex_);
    for (auto next = peers_.begin(); next != peers_.end();) {
      Peer& peer = (next++)->second;
      if (peer.expires && *peer.expires < now) Close(peer);
    }
  }

  void Serve(Peer& peer) {
    const bool idle = ServeWhileBusy(peer);
    const std::scoped_lock lock(mutex_);
    peer.expires = Clock::now() + options_.idle_timeout;
    if (!idle || !BestEffort([&] { Arm(EPOLL_CTL_MOD, peer.socket.fd()); })) Close(peer);
  }

  // Returns false if the connection has ended.
  bool ServeWhileBusy(Peer& peer) {
    bool open = true;
    const bool sound = BestEffort([&] {
      if (!std::exchange(peer.greeted, true) && tls_) {
        peer.socket.SetPatience({}, Clock::now() + options_.header_timeout);
        peer.socket.StartTls(*tls_);
      }
      while (open && peer.socket.Readable(kNextRequestWait)) {
        open = ServeRequest(peer.socket, options_, handler_);
      }
      peer.socket.Shrink();
    });
    return sound && open;
  }

  // Needs the lock. Closing alone would not do while a forked child has the descriptor too.
  void Close(Peer& peer) {
    const int fd = peer.socket.fd();
    epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, fd, nullptr);
    peer.socket.Abort();
    peers_.erase(fd);
  }

  const ServerOptions options_;
  const Fd epoll_{Check(epoll_create1(EPOLL_CLOEXEC), "cannot watch connections")};
  const Fd stop_{Check(eventfd(0, EFD_CLOEXEC), "cannot watch connections")};
  std::optional<TlsContext> tls_;
  Fd listener_;
  std::string url_;
  std::function<void(Exchange&)> handler_;

  std::mutex mutex_;  // Guards the table, and each `expires` in it.
  std::unordered_map<int, Peer> peers_;

  ThreadPool workers_{kMaxRequestsInProgress};
  std::thread watcher_;
};

Server::Server(ServerOptions options) : state_(std::make_unique<State>(std::move(options))) {}

Server::~Server() = default;

std::string Server::url() const { return state_->url(); }

void Server::Start(std::function<void(Exchange&)> handler) { state_->Start(std::move(handler)); }

}  // namespace dsec::http
