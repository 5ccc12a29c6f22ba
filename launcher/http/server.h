// An HTTP/1.1 server whose handlers block. A connection holds a thread only during a request.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/fd.h"
#include "base/units.h"
#include "launcher/http/connection.h"

namespace dsec::http {

// An error that knows its status. Any other is answered by its kind, and by default with 500.
class StatusError : public Error {
 public:
  StatusError(int status, const std::string& message)
      : Error(ErrorKind::kFailed, message), status_(status) {}
  int status() const { return status_; }

 private:
  int status_;
};

// One request and its response. For one thread at a time.
class Exchange {
 public:
  virtual ~Exchange() = default;

  virtual const std::string& method() const = 0;
  // The path and the query, as they were sent.
  virtual const std::string& target() const = 0;
  // The parts between the path's slashes, decoded.
  virtual const std::vector<std::string>& path() const = 0;
  virtual const std::multimap<std::string, std::string>& query() const = 0;
  virtual std::optional<std::string> Header(std::string_view name) const = 0;

  // The next part of the body, or 0 at its end. Throws if it is cut short.
  virtual size_t Read(std::span<char> buffer) = 0;
  // Throws 413 if it is longer than `limit`, without reading one that says so itself.
  virtual std::string ReadBody(size_t limit) = 0;

  // Gives the response one more header, whose value is asked for when it begins.
  virtual void AddHeader(std::string name, std::function<std::string()> value) = 0;

  // A handler answers in one of three ways: whole, in parts, or by taking the connection over.
  virtual void Reply(int status, std::string_view content_type = {},
                     std::string_view body = {}) = 0;
  // The body ends when the handler returns. If it throws, the client sees that it was cut.
  // From here on, a write waits for as long as the client keeps the connection.
  virtual void BeginReply(int status, std::string_view content_type) = 0;
  virtual void Write(std::string_view part) = 0;
  // Answers 101. The connection has no timeout from then on, and is closed after the handler.
  virtual Connection& Upgrade(std::string_view protocol) = 0;

  // Whether the client has closed the connection. It does not block.
  virtual bool ClientGone() = 0;
};

struct ServerOptions {
  // HOST:PORT, where port 0 picks a free one, or the absolute path of a Unix socket.
  std::string listen;
  // With these PEM files, it speaks TLS alone.
  Path certificate;
  Path private_key;
  // Told of every response, also of those to requests that could not be parsed.
  std::function<void(int status)> on_response;
  // The message for an error that a handler threw, in place of its own.
  std::function<std::string(int status, const std::exception& error)> describe_error;
  // For a request's head to arrive whole, and for a new connection to begin one.
  Duration header_timeout = std::chrono::seconds(30);
  // For more of a request's body to arrive, and for more of a whole reply to be taken.
  Duration stall_timeout = std::chrono::seconds(60);
  // For a connection's next request.
  Duration idle_timeout = std::chrono::minutes(15);
};

// What a handler throws is answered as docs/openapi.yaml describes.
class Server {
 public:
  // Listens, but takes no connection until Start().
  explicit Server(ServerOptions options);
  // Cuts every connection, and waits for the handlers.
  ~Server();

  // Such as "http://127.0.0.1:7477" or "unix:/run/socket", with the real port.
  std::string url() const;
  void Start(std::function<void(Exchange&)> handler);

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace dsec::http
