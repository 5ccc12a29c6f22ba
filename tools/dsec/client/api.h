// Requests to a server, as docs/openapi.yaml describes them.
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
  std::string urls;  // Between commas.
  std::string token;
  Path ca_file;

  bool operator==(const Endpoint&) const = default;
};

Endpoint FindEndpoint(const Settings& settings);

struct Retry {
  // Whether the request may be sent again when it may have arrived.
  bool repeatable = true;
  // How long to go on trying.
  Duration patience = std::chrono::seconds(60);
  // None by default: a commit takes as long as it takes, and a vanished machine is noticed anyway.
  std::optional<Duration> stall_timeout;
  std::stop_token stop;
  // Whether the request has a key from NewKey(), which spares a fleet the search for that key.
  bool has_new_key = false;
  // Set once a request has been sent without an answer.
  bool* in_doubt = nullptr;
};

// Safe for concurrent use.
class Api {
 public:
  explicit Api(const Settings& settings);
  explicit Api(const Endpoint& endpoint);

  // Tries again while the server is busy or out of reach. An error that it answers with is thrown
  // as an http::StatusError.
  std::unique_ptr<http::Response> Send(const http::Request& request, const Retry& retry = {});
  // The same with JSON both ways. Null is no body.
  Json Call(const std::string& method, const std::string& target, const Json& body,
            const Retry& retry = {});

 private:
  struct Connection {
    Endpoint endpoint;
    std::vector<http::Client> clients;
  };
  void Use(const Endpoint& endpoint);
  std::unique_ptr<http::Response> SendOnce(http::Request request, const Retry& retry);
  void Persist(const Retry& retry, const std::function<void()>& attempt);

  // Asked anew after a failure, since a server that restarts may move to another port.
  std::function<Endpoint()> find_;

  std::mutex mutex_;  // Guards all below.
  std::shared_ptr<const Connection> connection_;
  size_t preferred_ = 0;
  bool reached_ = false;
};

// Adds --root, --url and --ca-file.
const SettingFlags& AddClientFlags(Command& command);

// The route of a sandbox, to which more may be added.
std::string SandboxRoute(const std::string& id);
// For a request that the user gave no key, so that repeating it does nothing twice.
std::string NewKey();
// Text that is not UTF-8 is a usage error.
std::string EncodeJson(const Json& value);
Json ParseAnswer(std::string_view text);
// Gives each part of the body to `take`.
void ForEachPart(http::Response& response, const http::PartWriter& take);

}  // namespace dsec
