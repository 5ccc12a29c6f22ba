// A mock HTTP server, for the faults and the peers that no real server here can show.
#pragma once

#include <functional>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "base/fd.h"

namespace dsec {

class MockServer {
 public:
  // From a whole request to the bytes to send before closing. It runs for one request at a time.
  using Handler = std::function<std::string(const std::string& request)>;

  // Listens on a free port of loopback, or else on `unix_socket`.
  explicit MockServer(Handler handler, const Path& unix_socket = {});
  ~MockServer();

  const std::string& host() const { return host_; }
  // How many requests so far held `words`.
  int Count(const std::string& words);

 private:
  void Serve(const Fd& connection);

  const Handler handler_;
  Fd listener_;
  std::string host_;
  std::mutex mutex_;
  std::vector<std::string> requests_;
  std::jthread thread_;
};

// Each of `headers` ends with CRLF.
std::string Reply(int status, const std::string& body = "", const std::string& headers = "");

}  // namespace dsec
