// Plain TCP on loopback, for tests that must control every byte. It shares no code with the server.
#pragma once

#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/units.h"
#include "launcher/http/connection.h"

namespace dsec::http {

inline bool AwaitEvents(int fd, short events, Duration wait) {
  pollfd watched{fd, events};
  return poll(&watched, 1, static_cast<int>(wait.count())) > 0;
}

inline Fd Dial(const Address& address) {
  Fd fd(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const sockaddr_in peer{AF_INET, htons(address.port), {htonl(INADDR_LOOPBACK)}};
  Check(connect(fd.get(), reinterpret_cast<const sockaddr*>(&peer), sizeof peer), "cannot connect");
  return fd;
}

// Fills in the port.
inline Fd ListenOn(Address& address) {
  Fd fd(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  sockaddr_in own{AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof own;
  Check(bind(fd.get(), reinterpret_cast<sockaddr*>(&own), size), "cannot bind");
  Check(listen(fd.get(), SOMAXCONN), "cannot listen");
  getsockname(fd.get(), reinterpret_cast<sockaddr*>(&own), &size);
  address.port = ntohs(own.sin_port);
  return fd;
}

class RawSocket final : public Connection {
 public:
  explicit RawSocket(Fd fd) : fd_(std::move(fd)) {}

  size_t Read(std::span<char> buffer) override {
    return Check(recv(fd_.get(), buffer.data(), buffer.size(), 0), "cannot receive");
  }
  void Write(std::string_view bytes) override {
    while (!bytes.empty())
      bytes.remove_prefix(
          Check(send(fd_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL), "cannot send"));
  }
  void CloseWrite() override { shutdown(fd_.get(), SHUT_WR); }
  void Abort() override { shutdown(fd_.get(), SHUT_RDWR); }

  bool Readable(Duration wait) const { return AwaitEvents(fd_.get(), POLLIN, wait); }

  // Reads once, into buffered(). Returns false at the end.
  bool Fill() {
    char block[4096];
    const size_t count = Read(block);
    buffered_.append(block, count);
    return count > 0;
  }
  const std::string& buffered() const { return buffered_; }

 private:
  Fd fd_;
  std::string buffered_;
};

}  // namespace dsec::http
