#include "benchmarks/stores/loopback.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "base/error.h"

namespace dsec {
namespace {

Fd MakeSocket(int flags) {
  Fd made(Check(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | flags, 0), "cannot make a socket"));
  const int on = 1;
  setsockopt(made.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  setsockopt(made.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  // BBR would pace the sending, on top of any shape.
  setsockopt(made.get(), IPPROTO_TCP, TCP_CONGESTION, "reno", 4);
  return made;
}

sockaddr_in AddressOf(uint16_t port) {
  return {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

}  // namespace

Fd ListenOnLoopback(uint16_t port, int flags) {
  Fd listener = MakeSocket(flags);
  sockaddr_in address = AddressOf(port);
  Check(bind(listener.get(), reinterpret_cast<sockaddr*>(&address), sizeof address),
        "cannot listen on port {}", port);
  Check(listen(listener.get(), SOMAXCONN), "cannot listen on port {}", port);
  return listener;
}

uint16_t PortOf(const Fd& listener) {
  sockaddr_in address{};
  socklen_t size = sizeof address;
  Check(getsockname(listener.get(), reinterpret_cast<sockaddr*>(&address), &size),
        "cannot find a socket's port");
  return ntohs(address.sin_port);
}

Fd ConnectOnLoopback(uint16_t port) {
  Fd connection = MakeSocket(0);
  sockaddr_in address = AddressOf(port);
  if (connect(connection.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) != 0)
    return {};
  return connection;
}

bool SendAll(const Fd& socket, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t sent = send(socket.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR) return false;
    if (sent > 0) bytes.remove_prefix(sent);
  }
  return true;
}

}  // namespace dsec
