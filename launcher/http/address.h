// TCP addresses, and sockets to and at them.
#pragma once

#include <optional>
#include <string>

#include "base/fd.h"
#include "base/units.h"

namespace dsec::http {

struct Address {
  // HOST:PORT or [IPV6]:PORT. Anything else is a usage error.
  static Address Parse(std::string_view text, std::optional<uint16_t> default_port = {});
  std::string ToString() const;

  std::string host;
  uint16_t port = 0;
};

// The socket does not block. Port 0 is replaced by the one that the kernel chose.
Fd ListenOn(Address& address);
// The address from which this machine would reach that one. It sends nothing.
std::string OwnHostTowards(const Address& address);
// Tries each of the host's addresses. Throws kUnavailable.
Fd Dial(const Address& address, Duration timeout);

}  // namespace dsec::http
