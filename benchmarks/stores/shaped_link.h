#pragma once

#include <atomic>
#include <list>
#include <thread>

#include "base/pacer.h"
#include "benchmarks/stores/shaped_store.h"

namespace dsec {

// A relay in front of a real server on loopback, which makes it as slow to reach as a shaped store.
// Each request is delayed by the latency, and all connections share the bandwidth of each
// direction.
class ShapedLink {
 public:
  // `log` gets a line for each request, on any thread.
  ShapedLink(uint16_t server_port, const Shape& shape, std::function<void(const std::string&)> log);
  ~ShapedLink();

  uint16_t port() const;
  uint64_t requests() const { return requests_; }
  uint64_t bytes_up() const { return bytes_up_; }

 private:
  struct Connection {
    Fd client;
    Fd server;
    // So the client's next bytes begin a request.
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
  std::list<Connection> connections_;  // The acceptor's, while it runs.
  std::jthread acceptor_;
};

}  // namespace dsec
