#pragma once

#include <span>
#include <string_view>

#include "base/fd.h"

namespace dsec::http {

// A stream of bytes, over TLS or not. One thread may read while another writes. A peer that has
// gone or stalled is kUnavailable.
class Connection {
 public:
  virtual ~Connection() = default;

  // Returns 0 once the peer has sent everything.
  virtual size_t Read(std::span<char> buffer) = 0;
  virtual void Write(std::string_view bytes) = 0;
  // Tells the peer that we have sent everything. Reading goes on.
  virtual void CloseWrite() = 0;
  // Ends what any thread is waiting for, now and later.
  virtual void Abort() = 0;
};

}  // namespace dsec::http
