// Sends the API requests that docs/openapi.yaml describes to a server, with retries.
#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <stop_token>
#include <string>
#include <vector>

#include "launcher/http/client.h"
#include "launcher/http/server.h"
#include "tools/common/output.h"
#include "tools/common/settings.h"

namespace dsec {

struct Endpoint {
  std::string urls;  // Separated by commas.
  std::string token;
  Path ca_file;

  bool operator==(const Endpoint&) const = default;
};

Endpoint FindEndpoint(const Settings& settings);

struct Retry {
  // Whether it is safe to resend the request when an earlier attempt may have arrived.
  bool repeatable = true;
  // How long to keep retrying.
  Duration patience = std::chrono::seconds(60);
  // Unset by default, because a commit can take any time, and TCP keepalives detect a dead machine.
  std::optional<Duration> stall_timeout;
  std::stop_token stop;
  // Whether the request's key came from NewKey(). A fleet then need not search for that key.
  bool has_new_key = false;
  // If not null, this is set to true when an attempt was sent but got no answer.
  bool* in_doubt = nullptr;
};

// Safe for concurrent use.
class Api {
 public:
  explicit Api(const Settings& settings);
  explicit Api(const Endpoint& endpoint);

  // Sends a request, and retries while the server is busy or unreachable. An error response is
  // thrown as an http::StatusError.
  std::unique_ptr<http::Response> Send(const http::Request& request, const Retry& retry = {});
  // Like Send(), but the request and the response are JSON. A null `body` sends no body.
  Json Call(const std::string& method, const std::string& target, const Json& body,
            const Retry& retry = {});

 private:
  struct Connection {
    Endpoint endpoint;
    std::vector<http::Client> clients;
  };
  void Use(const Endpoint& endpoint);
  std::unique_ptr<http::Response> SendOnce(http::Request request, const Retry& retry);
  void RetryWhileUnavailable(const Retry& retry, const std::function<void()>& attempt);

  // Called again after each failure, because a server that restarts may move to another port.
  std::function<Endpoint()> find_;

  std::mutex mutex_;  // Guards all below.
  std::shared_ptr<const Connection> connection_;
  size_t preferred_ = 0;
  bool reached_ = false;
};

// Adds --root, --url and --ca-file.
const SettingFlags& AddClientFlags(Command& command);

// Returns /v1/sandboxes/ID, to which the caller may append more segments.
std::string SandboxRoute(const std::string& id);
// Generates a key for a request that the user gave none for, so that it is safe to retry.
std::string NewKey();
// Text that is not UTF-8 is a usage error.
std::string EncodeJson(const Json& value);
Json ParseAnswer(std::string_view text);
// Gives each part of the body to `take`.
void ForEachPart(http::Response& response, const http::PartWriter& take);

}  // namespace dsec
