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

// No byte of the request left, so it is safe to send again, here or elsewhere. After any other
// error it may have arrived.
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
  // In place of `body`: writes it in parts. If it throws, the server sees that the body was cut.
  // The writer throws if the server answers early, and Send() then returns that answer.
  std::function<void(const PartWriter&)> write_body;
  // The protocol to change to.
  std::string upgrade;
  // How long the server may stay silent, or take nothing. Absent, as long as its machine is up.
  std::optional<Duration> stall_timeout = std::chrono::seconds(60);
  // Called a few times a second while the request or its response waits. It may throw to give up.
  std::function<void()> while_waiting;
};

// For one thread at a time, but for Abort(). Destroying it before the body's end closes the
// connection. It may outlive its client.
class Response {
 public:
  virtual ~Response() = default;

  virtual int status() const = 0;
  virtual std::optional<std::string> Header(std::string_view name) const = 0;
  // How much of the body is to come, if that is known.
  virtual std::optional<uint64_t> remaining() const = 0;
  // The next part of the body, or 0 at its end. One that is cut short is kUnavailable.
  virtual size_t Read(std::span<char> buffer) = 0;
  // Fails if it is longer than `limit`.
  virtual std::string ReadBody(size_t limit) = 0;
  // After 101. It has no timeout.
  virtual Connection& Upgraded() = 0;
  // Ends what any thread is waiting for, now and later.
  virtual void Abort() = 0;
};

struct ClientOptions {
  // PEM files, for https. Without a CA file, it trusts what the system trusts.
  Path ca_file;
  Path certificate;
  Path private_key;
  Duration connect_timeout = std::chrono::seconds(10);
};

// Speaks to one server, and keeps connections for later requests. Safe for concurrent use.
class Client {
 public:
  // `url` is http://HOST[:PORT][/PREFIX], the same with https, or unix:PATH.
  explicit Client(std::string url, ClientOptions options = {});

  const std::string& url() const;
  // Returns once the response's head has come, whatever its status. It never sends twice.
  // A server that is out of reach, goes away or stalls is kUnavailable.
  std::unique_ptr<Response> Send(const Request& request) const;

 private:
  class Pool;
  class Call;
  std::shared_ptr<Pool> pool_;
};

}  // namespace dsec::http
