#include "benchmarks/stores/shaped_link.h"

#include <fmt/core.h>
#include <sys/socket.h>

#include "base/text.h"
#include "benchmarks/stores/loopback.h"

namespace dsec {
namespace {

// Pieces are small, because a request waits behind one piece of every other connection.
constexpr size_t kPieceSize = 128 * kKiB;

}  // namespace

ShapedLink::ShapedLink(uint16_t server_port, const Shape& shape,
                       std::function<void(const std::string&)> log)
    : shape_(shape),
      log_(std::move(log)),
      listener_(ListenOnLoopback(0)),
      up_(static_cast<uint64_t>(shape.bytes_per_second)),
      down_(static_cast<uint64_t>(shape.bytes_per_second)) {
  acceptor_ = std::jthread([this, server_port] {
    while (Fd client{accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC)}) {
      Connection& connection = connections_.emplace_back();
      connection.client = std::move(client);
      connection.server = ConnectOnLoopback(server_port);
      connection.up = std::jthread([&] { Relay(connection, true); });
      connection.down = std::jthread([&] { Relay(connection, false); });
    }
  });
}

ShapedLink::~ShapedLink() {
  shutdown(listener_.get(), SHUT_RDWR);
  acceptor_ = {};
  for (const Connection& connection : connections_) {
    shutdown(connection.client.get(), SHUT_RDWR);
    shutdown(connection.server.get(), SHUT_RDWR);
  }
}

uint16_t ShapedLink::port() const { return PortOf(listener_); }

void ShapedLink::Relay(Connection& connection, bool up) {
  const Fd& from = up ? connection.client : connection.server;
  const Fd& to = up ? connection.server : connection.client;
  std::string buffer(kPieceSize, '\0');
  for (ssize_t size = 0; (size = recv(from.get(), buffer.data(), buffer.size(), 0)) > 0;) {
    const std::string_view piece(buffer.data(), size);
    if (up) {
      bytes_up_ += size;
      if (connection.answered.exchange(false)) {
        ++requests_;
        log_(fmt::format("{:.4f} {}", SecondsSince(started_),
                         Printable(piece.substr(0, piece.find('\r')).substr(0, 200))));
        std::this_thread::sleep_for(shape_.latency);
      }
    } else if (piece != "HTTP/1.1 100 Continue\r\n\r\n") {
      connection.answered = true;
    }
    (up ? up_ : down_).Pass(size);
    if (!SendAll(to, piece)) break;
  }
  shutdown(to.get(), SHUT_WR);
}

}  // namespace dsec
