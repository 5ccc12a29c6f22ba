// A directory served over HTTP on loopback, as slowly as a remote store would serve it.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "base/fd.h"

namespace dsec {

struct Shape {
  std::string name;
  std::chrono::microseconds latency{};  // From a request's arrival to its first byte.
  double bytes_per_second = 1e12;       // Shared equally by all responses in flight.
};

// Parses "near", "far", or a latency and the bytes per second, such as "5ms,250M".
Shape ParseShape(std::string_view text);

struct ServedRequest {
  double arrived = 0;  // Seconds since the store started.
  double finished = 0;
  std::string method;
  std::string path;
  int status = 0;
  uint64_t offset = 0;
  uint64_t bytes = 0;  // The bytes of the body that were sent.

  // One line for a request log.
  std::string ToString() const;
};

// Answers GET and HEAD, with Range and keep-alive, on a thread of its own. It follows links, so
// serve only a directory that every local user may read. Safe for concurrent use.
class ShapedStore {
 public:
  struct Options {
    Shape shape;
    uint16_t port = 0;  // 0 picks a free port.
    // Called on the store's thread after each response. It must not call the store.
    std::function<void(const ServedRequest&)> on_request;
  };
  struct Counters {
    uint64_t connections = 0;
    uint64_t requests = 0;
    uint64_t bytes = 0;  // Body bytes, including all that clients have received.
  };

  ShapedStore(const Path& directory, Options options);
  ~ShapedStore();

  uint16_t port() const;
  // The URL has no trailing slash.
  std::string url() const;
  Counters counters() const;

 private:
  class Server;
  std::unique_ptr<Server> server_;
};

}  // namespace dsec
