#include "launcher/http/socket.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <climits>
#include <system_error>

#include "base/error.h"

namespace dsec::http {
namespace {

constexpr size_t kBlockBytes = 64 * kKiB;
constexpr Duration kWatchdogInterval{250};

// A peer whose machine has vanished is noticed after about a minute.
constexpr int kQuietSeconds = 30;
constexpr int kProbeSeconds = 10;
constexpr int kProbes = 3;

Progress ProgressOf(ssize_t count, short events) {
  if (count >= 0) return {.bytes = static_cast<size_t>(count)};
  if (errno == EAGAIN || errno == EINTR) return {.wait_for = events};
  Fail(ErrorKind::kUnavailable, "the connection broke: {}", std::generic_category().message(errno));
}

}  // namespace

bool AwaitEvents(int fd, short events, std::optional<Clock::time_point> deadline) {
  for (;;) {
    int64_t wait = -1;
    if (deadline) {
      wait = std::clamp<int64_t>(std::chrono::ceil<Duration>(*deadline - Clock::now()).count(), 0,
                                 INT_MAX);
    }
    pollfd entry{.fd = fd, .events = events};
    const int ready = poll(&entry, 1, static_cast<int>(wait));
    if (ready >= 0) return ready > 0;
    if (errno != EINTR) FailErrno("cannot wait for a connection");
  }
}

Socket::Socket(Fd fd) : fd_(std::move(fd)) {
  Check(fcntl(fd_.get(), F_SETFL, O_NONBLOCK), "cannot set up a connection");
  const auto set = [this](int level, int option, int value) {
    return setsockopt(fd_.get(), level, option, &value, sizeof value) == 0;
  };
  if (!set(IPPROTO_TCP, TCP_NODELAY, 1)) return;  // It is a Unix socket.
  set(SOL_SOCKET, SO_KEEPALIVE, 1);
  set(IPPROTO_TCP, TCP_KEEPIDLE, kQuietSeconds);
  set(IPPROTO_TCP, TCP_KEEPINTVL, kProbeSeconds);
  set(IPPROTO_TCP, TCP_KEEPCNT, kProbes);
}

template <typename Attempt>
size_t Socket::Finish(const Attempt& attempt) {
  for (;;) {
    const Progress progress = attempt();
    if (progress.wait_for == 0) return progress.bytes;
    std::optional<Clock::time_point> until = deadline_;
    if (stall_) until = std::min(until.value_or(Clock::time_point::max()), Clock::now() + *stall_);
    for (;; watchdog_()) {
      const Clock::time_point next_look = Clock::now() + kWatchdogInterval;
      const bool is_last = !watchdog_ || (until && *until <= next_look);
      if (AwaitEvents(fd(), progress.wait_for, is_last ? until : next_look)) break;
      if (is_last) throw Error(ErrorKind::kUnavailable, "the connection stalled", ETIMEDOUT);
    }
  }
}

void Socket::StartTls(const TlsContext& context, const std::string& host) {
  tls_ = std::make_unique<TlsSession>(context, fd(), host);
  if (Finish([this] { return tls_->Handshake(); }) == 0) {
    Fail(ErrorKind::kUnavailable, "the connection closed during the TLS handshake");
  }
}

void Socket::SetPatience(std::optional<Duration> stall, std::optional<Clock::time_point> deadline) {
  stall_ = stall;
  deadline_ = deadline;
}

Progress Socket::TryRead(std::span<char> buffer) {
  if (tls_) return tls_->Read(buffer);
  return ProgressOf(recv(fd(), buffer.data(), buffer.size(), 0), POLLIN);
}

Progress Socket::TryWrite(std::string_view bytes) {
  if (tls_) return tls_->Write(bytes);
  return ProgressOf(send(fd(), bytes.data(), bytes.size(), MSG_NOSIGNAL), POLLOUT);
}

Progress Socket::TryFill() {
  char block[kBlockBytes];
  const Progress progress = TryRead(block);
  input_.erase(0, std::exchange(used_, 0));
  input_.append(block, progress.bytes);
  return progress;
}

size_t Socket::Read(std::span<char> buffer) {
  if (buffered().empty()) return Finish([&] { return TryRead(buffer); });
  const size_t count = buffered().copy(buffer.data(), buffer.size());
  Consume(count);
  return count;
}

bool Socket::Fill() {
  return Finish([this] { return TryFill(); }) > 0;
}

bool Socket::Readable(Duration wait) {
  const Clock::time_point deadline = Clock::now() + wait;
  while (buffered().empty()) {
    Progress progress;
    if (!BestEffort([&] { progress = TryFill(); }) || progress.wait_for == 0) break;
    if (wait == Duration::zero() || !AwaitEvents(fd(), progress.wait_for, deadline)) return false;
  }
  return true;
}

void Socket::Write(std::string_view bytes) {
  while (!bytes.empty()) {
    const size_t count = Finish([&] { return TryWrite(bytes); });
    if (count == 0) Fail(ErrorKind::kUnavailable, "the connection is closed");
    bytes.remove_prefix(count);
  }
}

void Socket::Write(std::string first, std::string_view second) {
  if (second.size() <= kBlockBytes) first += std::exchange(second, {});
  Write(first);
  Write(second);
}

void Socket::CloseWrite() {
  if (tls_) {
    Finish([this] { return tls_->CloseWrite(); });
  } else {
    shutdown(fd(), SHUT_WR);
  }
}

void Socket::Abort() { shutdown(fd(), SHUT_RDWR); }

bool Socket::PeerClosed() const { return AwaitEvents(fd(), POLLRDHUP, Clock::now()); }

void Socket::Shrink() {
  input_.erase(0, std::exchange(used_, 0));
  input_.shrink_to_fit();
}

}  // namespace dsec::http
