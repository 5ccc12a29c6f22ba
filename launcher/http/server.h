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

// An error with an explicit HTTP status. Other errors get a status from their ErrorKind, or 500.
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
  // The path and the query, exactly as the client sent them.
  virtual const std::string& target() const = 0;
  // The segments of the path, decoded.
  virtual const std::vector<std::string>& path() const = 0;
  virtual const std::multimap<std::string, std::string>& query() const = 0;
  virtual std::optional<std::string> Header(std::string_view name) const = 0;

  // Reads the next part of the body, and returns 0 at its end. Throws if the body is cut short.
  virtual size_t Read(std::span<char> buffer) = 0;
  // Reads the whole body. Throws 413 if it is longer than `limit`, and does so without reading if
  // Content-Length already shows that.
  virtual std::string ReadBody(size_t limit) = 0;

  // Adds a header to the response. `value` is called when the response begins.
  virtual void AddHeader(std::string name, std::function<std::string()> value) = 0;

  // A handler answers in one of three ways: with Reply(), with BeginReply() and Write(), or with
  // Upgrade().
  virtual void Reply(int status, std::string_view content_type = {},
                     std::string_view body = {}) = 0;
  // Starts a streamed body, which ends when the handler returns. If the handler throws, the client
  // sees an incomplete body. Write() has no timeout: it waits while the client stays connected.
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
  // If these PEM files are set, the server accepts only TLS.
  Path certificate;
  Path private_key;
  // Called for every response, including those to requests that could not be parsed.
  std::function<void(int status)> on_response;
  // Returns the message to send for an error that a handler threw, in place of the error's own.
  std::function<std::string(int status, const std::exception& error)> describe_error;
  // The time allowed for a request's headers to arrive, and for a new connection to start sending.
  Duration header_timeout = std::chrono::seconds(30);
  // The longest wait for more of a request's body, or for the client to accept more of a Reply().
  Duration stall_timeout = std::chrono::seconds(60);
  // The longest wait for the next request on an open connection.
  Duration idle_timeout = std::chrono::minutes(15);
};

// If a handler throws, the client gets an error in the format that docs/openapi.yaml describes.
class Server {
 public:
  // Starts listening, but accepts no connection until Start().
  explicit Server(ServerOptions options);
  // Aborts every connection, and waits for the handlers to return.
  ~Server();

  // Such as "http://127.0.0.1:7477" or "unix:/run/socket", with the real port.
  std::string url() const;
  void Start(std::function<void(Exchange&)> handler);

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace dsec::http
