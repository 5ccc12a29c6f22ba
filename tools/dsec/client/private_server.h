#pragma once

#include "base/process.h"
#include "tools/dsec/client/api.h"

namespace dsec {

// A server for this process alone. It ends with its sandboxes when this object or the process does.
class PrivateServer {
 public:
  explicit PrivateServer(const Settings& settings);
  ~PrivateServer();

  const Endpoint& endpoint() const { return endpoint_; }

 private:
  Fd lifeline_;  // Its standard input.
  Process process_;
  Endpoint endpoint_;
};

}  // namespace dsec
