// The private server that `dsec run` starts when no URL is set.
#pragma once

#include "base/process.h"
#include "tools/dsec/client/api.h"

namespace dsec {

// Runs a server for this process alone. The server and its sandboxes end when this object is
// destroyed or the process ends.
class PrivateServer {
 public:
  explicit PrivateServer(const Settings& settings);
  ~PrivateServer();

  const Endpoint& endpoint() const { return endpoint_; }

 private:
  Fd lifeline_;  // The server's standard input. Closing it stops the server.
  Process process_;
  Endpoint endpoint_;
};

}  // namespace dsec
