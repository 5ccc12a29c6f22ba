// The store shares its cores with the programs that are measured, so it is a single event loop that
// uses sendfile. An HTTP library would copy every byte, and its timers would be too coarse.
#include "benchmarks/stores/shaped_store.h"

#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <csignal>
#include <map>
#include <mutex>
#include <thread>

#include "base/error.h"
#include "base/text.h"
#include "base/units.h"
#include "benchmarks/stores/file_response.h"
#include "benchmarks/stores/loopback.h"

namespace dsec {
namespace {

constexpr size_t kMaxRequestBytes = 64 * kKiB;
// A response is sent in slices, each of which takes the simulated link this long.
constexpr double kSliceSeconds = 0.0004;
// A remote store would keep sending while this thread waits for a core, but only until TCP's window
// is full.
constexpr double kWindowBytes = 4 * kMiB;

struct Connection {
  Fd socket;
  std::string input;
  FileResponse response;
  double arrived = 0;
  uint64_t sent = 0;
  double credit = 0;     // Bytes that have crossed the simulated link but are not yet sent.
  bool blocked = false;  // The client is not reading, so the link serves others.

  double unsent() const { return static_cast<double>(response.length - sent); }
  double wanted() const { return std::min(unsent(), kWindowBytes) - credit; }
};

}  // namespace

Shape ParseShape(std::string_view text) {
  if (text == "near") return {"near", std::chrono::milliseconds(1), 1e9};
  if (text == "far") return {"far", std::chrono::milliseconds(20), 1e8};
  const auto parts = Split(text, ',');
  if (parts.size() != 2 || ParseSize(parts[1]) == 0) {
    Fail(ErrorKind::kUsage,
         "'{}' is not a shape; give near, far, or a latency and the bytes in a second: 5ms,250M",
         text);
  }
  return {std::string(text), ParseDuration(parts[0]), static_cast<double>(ParseSize(parts[1]))};
}

std::string ServedRequest::ToString() const {
  return fmt::format("{:.4f} {:.4f} {} {} {} {} {}", arrived, finished, status, Printable(method),
                     offset, bytes, Printable(path));
}

class ShapedStore::Server {
 public:
  Server(const Path& directory, Options options)
      : directory_(std::filesystem::absolute(directory)),
        options_(std::move(options)),
        latency_(std::chrono::duration<double>(options_.shape.latency).count()),
        slice_(std::clamp(options_.shape.bytes_per_second * kSliceSeconds, 1.0, kWindowBytes)) {
    Open(directory_, O_RDONLY | O_DIRECTORY);
    listener_ = ListenOnLoopback(options_.port, SOCK_NONBLOCK);
    options_.port = PortOf(listener_);
    Watch(listener_.get(), EPOLLIN | EPOLLET);
    Watch(stop_.read_end.get(), EPOLLIN);
    thread_ = std::jthread([this] { Loop(); });
  }
  // Write a byte to stop the loop. Closing the pipe would not do, as a forked child may hold it
  // open.
  ~Server() {
    BestEffort([this] { WriteAll(stop_.write_end.get(), "x", "a pipe"); });
  }

  uint16_t port() const { return options_.port; }
  Counters counters() const {
    const std::scoped_lock lock(mutex_);
    return counters_;
  }

 private:
  bool Watch(int fd, uint32_t events) const {
    epoll_event event{.events = events, .data = {.fd = fd}};
    return epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, fd, &event) == 0;
  }

  double Now() const { return SecondsSince(started_); }

  void Loop() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, nullptr);  // sendfile raises SIGPIPE.
    // A remote store does not compete for the client's cores, so this thread gets precise timers
    // and a high priority. Neither call affects other threads.
    prctl(PR_SET_TIMERSLACK, 1);
    setpriority(PRIO_PROCESS, 0, -15);

    std::array<epoll_event, 256> events{};
    for (;;) {
      const double wait = std::clamp(NextDue() - Now(), 0.0, 3600.0);
      const timespec timeout{static_cast<time_t>(wait),
                             std::lround(std::fmod(wait, 1) * 999999999)};
      const int count = epoll_pwait2(epoll_.get(), events.data(), events.size(), &timeout, nullptr);
      const std::scoped_lock lock(mutex_);
      ShareLinkUntil(Now());
      for (int i = 0; i < count; ++i) {
        const int fd = events[i].data.fd;
        if (fd == stop_.read_end.get()) return;
        if (fd == listener_.get()) {
          Accept();
        } else if (!Receive(connections_.at(fd), events[i].events)) {
          Close(connections_.at(fd));
        }
      }
      for (Connection* connection : std::vector(busy_)) {
        if (Flowing(*connection) && !Send(*connection)) Close(*connection);
      }
    }
  }

  bool Flowing(const Connection& connection) const {
    return !connection.blocked && connection.arrived + latency_ <= shared_until_;
  }

  // Divides the link's capacity since the last call equally among the flowing responses. Capacity
  // that one response does not need goes to the others, and capacity that none needs is lost.
  void ShareLinkUntil(double now) {
    double bytes = (now - shared_until_) * options_.shape.bytes_per_second;
    std::vector<Connection*> flowing = busy_;
    std::erase_if(flowing, [this](const Connection* one) { return !Flowing(*one); });
    std::ranges::sort(flowing, {}, &Connection::wanted);
    for (size_t i = 0; i < flowing.size(); ++i) {
      const double share =
          std::min(flowing[i]->wanted(), bytes / static_cast<double>(flowing.size() - i));
      flowing[i]->credit += share;
      bytes -= share;
    }
    shared_until_ = now;
  }

  // Returns the next time at which a request's latency ends or a slice is complete.
  double NextDue() const {
    const auto sharers = static_cast<double>(
        std::ranges::count_if(busy_, [this](const Connection* one) { return Flowing(*one); }));
    double due = INFINITY;
    for (const Connection* one : busy_) {
      if (Flowing(*one)) {
        const double missing = std::min(slice_, one->unsent()) - one->credit;
        due = std::min(due, shared_until_ + missing * sharers / options_.shape.bytes_per_second);
      } else if (!one->blocked) {
        due = std::min(due, one->arrived + latency_);
      }
    }
    return due;
  }

  void Accept() {
    while (Fd socket{accept4(listener_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC)}) {
      const int fd = socket.get();
      if (Watch(fd, EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET)) {
        connections_[fd].socket = std::move(socket);
      }
      ++counters_.connections;
    }
  }

  // Receive() and Send() return whether the connection stays open.
  bool Receive(Connection& connection, uint32_t events) {
    if ((events & EPOLLOUT) != 0) connection.blocked = false;
    std::array<char, 4096> buffer;
    ssize_t got = 0;
    while ((got = read(connection.socket.get(), buffer.data(), buffer.size())) > 0) {
      connection.input.append(buffer.data(), got);
      if (connection.input.size() > kMaxRequestBytes) return false;
    }
    if (got == 0 || errno != EAGAIN) return false;
    if (connection.response.status == 0) Begin(connection);
    return true;
  }

  void Begin(Connection& connection) {
    // Docker tries TLS first, and turns to HTTP when it gets an HTTP error.
    const size_t end = connection.input.starts_with('\x16') ? 0 : connection.input.find("\r\n\r\n");
    if (end == std::string::npos) return;
    connection.arrived = shared_until_;
    connection.response = RespondFrom(directory_, connection.input.substr(0, end));
    connection.input.erase(0, end + 4);
    busy_.push_back(&connection);
    ++counters_.requests;
  }

  bool Send(Connection& connection) {
    FileResponse& response = connection.response;
    const auto stall = [&] { return connection.blocked = errno == EAGAIN; };
    const int socket = connection.socket.get();
    while (!response.head.empty()) {
      const ssize_t sent = write(socket, response.head.data(), response.head.size());
      if (sent < 0) return stall();
      response.head.erase(0, sent);
    }
    while (connection.unsent() > 0 &&
           std::round(connection.credit) >= std::floor(std::min(slice_, connection.unsent()))) {
      auto offset = static_cast<off_t>(response.offset + connection.sent);
      const ssize_t sent =
          sendfile(socket, response.file.get(), &offset, std::llround(connection.credit));
      if (sent <= 0) return sent < 0 && stall();
      connection.credit -= static_cast<double>(sent);
      connection.sent += sent;
      counters_.bytes += sent;
    }
    if (connection.unsent() > 0) return true;
    if (response.close) return false;
    End(connection);
    Begin(connection);
    return true;
  }

  void End(Connection& connection) {
    const FileResponse response = std::exchange(connection.response, {});
    if (std::erase(busy_, &connection) != 0 && options_.on_request) {
      BestEffort([&] {
        options_.on_request({connection.arrived, Now(), response.method, response.path,
                             response.status, response.offset, connection.sent});
      });
    }
    connection.sent = 0;
    connection.credit = 0;
  }

  void Close(Connection& connection) {
    End(connection);
    // Closing alone would leave the socket in the epoll set while a forked child has a copy.
    epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, connection.socket.get(), nullptr);
    connections_.erase(connection.socket.get());
  }

  const Path directory_;
  Options options_;
  const double latency_;
  const double slice_;
  const Clock::time_point started_ = Clock::now();
  const Fd epoll_{Check(epoll_create1(EPOLL_CLOEXEC), "cannot make an epoll instance")};
  const Pipe stop_ = MakePipe();
  Fd listener_;

  // Only the loop's thread uses these three members.
  std::map<int, Connection> connections_;
  std::vector<Connection*> busy_;  // Those with a response under way.
  double shared_until_ = 0;

  mutable std::mutex mutex_;  // Held from sending bytes to counting them.
  Counters counters_;

  std::jthread thread_;
};

ShapedStore::ShapedStore(const Path& directory, Options options)
    : server_(std::make_unique<Server>(directory, std::move(options))) {}
ShapedStore::~ShapedStore() = default;

uint16_t ShapedStore::port() const { return server_->port(); }
std::string ShapedStore::url() const { return fmt::format("http://127.0.0.1:{}", port()); }
ShapedStore::Counters ShapedStore::counters() const { return server_->counters(); }

}  // namespace dsec
