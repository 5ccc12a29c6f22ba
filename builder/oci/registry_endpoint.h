// Talking to one repository on one server: logging in, waiting and trying again.
#pragma once

#include <optional>

#include "builder/oci/credentials.h"
#include "builder/oci/threaded_stream.h"
#include "layerstore/backends/http_client.h"
#include "layerstore/core/digest.h"

namespace dsec {

// What all requests of one import share. Safe for concurrent use.
class RegistryConnections {
 public:
  HttpClient& http() { return http_; }

  // A server that asks one request to wait is left alone by all.
  void HoldOff(const std::string& host, Duration time);
  // Waits for at least `least`, and until `host` may be asked again. Throws if stopped.
  void AwaitTurn(const std::string& host, Duration least, const std::stop_token& stop);

 private:
  HttpClient http_;

  std::mutex mutex_;
  std::map<std::string, Clock::time_point> not_before_;
};

struct RegistryAddress {
  bool plain_http = false;
  std::string registry;  // HOST[:PORT], whose credentials alone it gets.
  std::string repository;
  std::string mirrored;  // For a mirror, the registry that it stands in for.
};

// Safe for concurrent use.
class RegistryEndpoint {
 public:
  RegistryEndpoint(std::shared_ptr<RegistryConnections> connections, RegistryAddress address);

  const std::string& registry() const { return address_.registry; }

  // `name` is a tag or a digest. The bytes match `digest`, or else the one that the server states.
  std::string GetManifest(const std::string& name, std::optional<Digest> digest,
                          const std::stop_token& stop);
  // Writes the blob from `offset` on, unchecked. `offset` keeps count, also if this throws.
  void GetBlob(const Digest& digest, uint64_t size, uint64_t& offset, const PieceWriter& write,
               const std::stop_token& stop);

 private:
  void Persist(const uint64_t& progress, const std::stop_token& stop,
               const std::function<void()>& attempt);
  // One attempt, with a login if the server asks for one. `sink` sees only a success's body.
  HttpResponse Get(const std::string& path, const std::string& header, const std::stop_token& stop,
                   const HttpClient::BodySink& sink);
  std::string LogIn(Challenge challenge, const std::stop_token& stop);
  std::string FetchToken(Challenge challenge, const Credentials& credentials,
                         const std::stop_token& stop);
  void ThrowIfPassing(const HttpResponse& response, const std::string& body);
  [[noreturn]] void FailLogin(const std::string& answer, const Credentials& credentials) const;

  const std::shared_ptr<RegistryConnections> connections_;
  const RegistryAddress address_;
  const std::string origin_;  // "SCHEME://HOST/"

  std::mutex mutex_;
  std::string authorization_;
  Credentials credentials_;  // Those behind it.
};

}  // namespace dsec
