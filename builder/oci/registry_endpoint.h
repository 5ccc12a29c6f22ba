// Requests to one repository on one server, with logins, retries and rate limits.
#pragma once

#include <optional>

#include "builder/oci/credentials.h"
#include "builder/oci/threaded_stream.h"
#include "layerstore/backends/http_client.h"
#include "layerstore/core/digest.h"

namespace dsec {

// The state that all requests of one import share. Safe for concurrent use.
class RegistryConnections {
 public:
  HttpClient& http() { return http_; }

  // Delays every request to `host` by `time`, after the server has asked one request to wait.
  void DelayRequests(const std::string& host, Duration time);
  // Waits for at least `least`, and until `host` may be asked again. Throws if `stop` is requested.
  void WaitUntilAllowed(const std::string& host, Duration least, const std::stop_token& stop);

 private:
  HttpClient http_;

  std::mutex mutex_;
  std::map<std::string, Clock::time_point> not_before_;
};

struct RegistryAddress {
  bool plain_http = false;
  std::string registry;  // HOST[:PORT]. Only this host's credentials are sent to it.
  std::string repository;
  std::string mirrored;  // For a mirror, the registry that it mirrors.
};

// Safe for concurrent use.
class RegistryEndpoint {
 public:
  RegistryEndpoint(std::shared_ptr<RegistryConnections> connections, RegistryAddress address);

  const std::string& registry() const { return address_.registry; }

  // Asks with HEAD, which Docker Hub does not count as a pull. Returns nothing if the server does
  // not say.
  std::optional<Digest> FindDigest(const std::string& tag, const std::stop_token& stop);
  // `name` is a tag or a digest. The manifest is verified against `digest`, or without one, against
  // the digest that the server states.
  std::string GetManifest(const std::string& name, std::optional<Digest> digest,
                          const std::stop_token& stop);
  // Writes the blob from `offset` on, without verifying it. `offset` advances with each piece
  // written, so the download can resume after an exception.
  void GetBlob(const Digest& digest, uint64_t size, uint64_t& offset, const PieceWriter& write,
               const std::stop_token& stop);

  // Calls `attempt` until it succeeds, fails for good, or has failed too often in a row. An attempt
  // that advances `progress` does not count as a failure.
  void Retry(const uint64_t& progress, const std::stop_token& stop,
             const std::function<void()>& attempt);
  // Makes one attempt, and logs in if the server asks. The request's URL may be relative to the
  // repository or to the host. `sink` receives the body only of a successful response.
  HttpResponse Send(HttpRequest request, const HttpClient::BodySink& sink = nullptr);

 private:
  std::string LogIn(Challenge challenge, const std::stop_token& stop);
  std::string FetchToken(Challenge challenge, const Credentials& credentials,
                         const std::stop_token& stop);
  void ThrowIfTransient(const HttpResponse& response, const std::string& body);
  [[noreturn]] void FailLogin(const std::string& answer, const Credentials& credentials) const;

  const std::shared_ptr<RegistryConnections> connections_;
  const RegistryAddress address_;
  const std::string origin_;  // "SCHEME://HOST/"

  std::mutex mutex_;
  std::string authorization_;
  Credentials credentials_;  // The credentials that `authorization_` came from.
};

}  // namespace dsec
