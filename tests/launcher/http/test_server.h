#pragma once

#include <atomic>
#include <memory>
#include <string>

#include "launcher/http/client.h"
#include "launcher/http/server.h"
#include "tests/launcher/http/raw_socket.h"

namespace dsec::http {

// A server on loopback with these routes:
//   /echo      the body, up to 1 KiB       /stream   the body, in parts, once it has all come
//   /describe  what was parsed             /cut      one part, and then a failure
//   /upgrade   what is sent, as it comes   /hold     nothing, until the client has gone
//   /fail/N    an error of that kind       others    404, with the body unread
class TestServer {
 public:
  explicit TestServer(ServerOptions options = {});

  std::string url() const { return server_.url(); }
  // A bare connection, on which `bytes` have been sent.
  std::unique_ptr<RawSocket> Connect(std::string_view bytes = {}) const;
  // All that the server says to `bytes`, after which we send no more.
  std::string Ask(std::string_view bytes) const;

  std::atomic<int> holding = 0;
  std::atomic<int> whole_bodies = 0;

 private:
  void Handle(Exchange& exchange);

  Server server_;
};

std::string ReadAll(Connection& connection);
std::string BodyOf(const Client& client, const Request& request);
// Sends far more than sockets hold through /upgrade while reading it back, and then half closes.
void ExpectFullDuplex(const Client& client);
std::string Noise(size_t bytes);

}  // namespace dsec::http
