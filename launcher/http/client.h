// An HTTP/1.1 client whose calls block.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/fd.h"
#include "base/units.h"
#include "launcher/http/connection.h"

namespace dsec::http {

// No byte of the request was sent, so it is safe to retry, on this server or another. After any
// other error, the request may have arrived.
class NotSentError : public Error {
 public:
  explicit NotSentError(const Error& cause) : Error(cause) {}
};

using PartWriter = std::function<void(std::string_view part)>;

struct Request {
  std::string method = "GET";
  // The path and the query, encoded.
  std::string target;
  std::vector<std::pair<std::string, std::string>> headers;
  std::string_view body;
  // An alternative to `body` that writes the body in parts. If it throws, the server sees an
  // incomplete body. If the server answers early, the PartWriter throws, and Send() returns that
  // answer.
  std::function<void(const PartWriter&)> write_body;
  // The protocol to upgrade the connection to, if any.
  std::string upgrade;
  // How long the server may go without sending or accepting data. If this is unset, we wait for as
  // long as the server's machine is up.
  std::optional<Duration> stall_timeout = std::chrono::seconds(60);
  // Called a few times a second while the request or its response waits. It may throw to give up.
  std::function<void()> while_waiting;
};

// Only one thread may use it at a time, except for Abort(). Destroying it before the end of the
// body closes the connection. It may outlive its Client.
class Response {
 public:
  virtual ~Response() = default;

  virtual int status() const = 0;
  virtual std::optional<std::string> Header(std::string_view name) const = 0;
  // How much of the body is still to come, if that is known.
  virtual std::optional<uint64_t> remaining() const = 0;
  // Reads the next part of the body, and returns 0 at its end. Throws kUnavailable if it is cut
  // short.
  virtual size_t Read(std::span<char> buffer) = 0;
  // Reads the whole body. Throws if it is longer than `limit`.
  virtual std::string ReadBody(size_t limit) = 0;
  // Returns the connection after a 101 response. The connection has no timeout.
  virtual Connection& Upgraded() = 0;
  // Ends the calls that are waiting on any thread, and all later ones.
  virtual void Abort() = 0;
};

struct ClientOptions {
  // PEM files for https. Without `ca_file`, the client uses the system's trusted certificates.
  Path ca_file;
  Path certificate;
  Path private_key;
  Duration connect_timeout = std::chrono::seconds(10);
};

// A client of one server. It keeps connections open for later requests. Safe for concurrent use.
class Client {
 public:
  // `url` is http://HOST[:PORT][/PREFIX], the same with https, or unix:PATH.
  explicit Client(std::string url, ClientOptions options = {});

  const std::string& url() const;
  // Returns once the response's headers have arrived, whatever its status. It never retries. Throws
  // kUnavailable if the server is unreachable, disconnects or stalls.
  std::unique_ptr<Response> Send(const Request& request) const;

 private:
  class Pool;
  class Call;
  std::shared_ptr<Pool> pool_;
};

}  // namespace dsec::http
