// Streams of bytes that are not HTTP: upgraded connections, and forwarded ports.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "launcher/http/url.h"

namespace dsec::http {

// One thread may read while another writes. If the peer has gone or stalls, a call throws
// kUnavailable.
class Connection {
 public:
  virtual ~Connection() = default;

  // Returns 0 once the peer has sent everything.
  virtual size_t Read(std::span<char> buffer) = 0;
  virtual void Write(std::string_view bytes) = 0;
  // Tells the peer that we have sent everything. Reading goes on.
  virtual void CloseWrite() = 0;
  // Ends the calls that are waiting on any thread, and all later ones.
  virtual void Abort() = 0;
};

// Copies bytes in both directions, until both sides have closed or either breaks.
void Relay(Connection& one, Connection& other);

// Listens at `address`, and passes the bound address to `on_listening`. Then it runs `serve` on a
// separate thread for each connection. `serve` must not throw.
[[noreturn]] void ServeTcp(Address address, const std::function<void(const Address&)>& on_listening,
                           const std::function<void(Connection&)>& serve);

// The IP address from which this machine would reach `address`. Nothing is sent.
std::string OwnHostTowards(const Address& address);

}  // namespace dsec::http
