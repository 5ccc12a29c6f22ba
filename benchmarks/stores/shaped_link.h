// A TCP relay that makes a real server on loopback as slow to reach as a shaped store.
#pragma once

#include <atomic>
#include <list>
#include <thread>

#include "base/pacer.h"
#include "benchmarks/stores/shaped_store.h"

namespace dsec {

// Each request is delayed by the shape's latency, and all connections share the bandwidth in each
// direction.
class ShapedLink {
 public:
  // `log` is called with a line for each request, from any thread.
  ShapedLink(uint16_t server_port, const Shape& shape, std::function<void(const std::string&)> log);
  ~ShapedLink();

  uint16_t port() const;
  uint64_t requests() const { return requests_; }
  uint64_t bytes_up() const { return bytes_up_; }

 private:
  struct Connection {
    Fd client;
    Fd server;
    // Whether the server has answered, so that the client's next bytes begin a new request.
    std::atomic<bool> answered = true;
    std::jthread up;
    std::jthread down;
  };

  void Relay(Connection& connection, bool up);

  const Shape shape_;
  const std::function<void(const std::string&)> log_;
  const Clock::time_point started_ = Clock::now();
  const Fd listener_;
  Pacer up_;
  Pacer down_;
  std::atomic<uint64_t> requests_ = 0;
  std::atomic<uint64_t> bytes_up_ = 0;
  std::list<Connection> connections_;  // Only the acceptor thread uses this while it runs.
  std::jthread acceptor_;
};

}  // namespace dsec
