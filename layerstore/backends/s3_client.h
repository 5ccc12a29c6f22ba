#pragma once

#include <map>
#include <mutex>
#include <string>

#include "layerstore/backends/http_client.h"
#include "layerstore/backends/s3_config.h"

namespace dsec {

struct S3Request {
  std::optional<std::string> key;  // Below the prefix. Nothing stands for the bucket itself.
  std::map<std::string, std::string> query;
  HttpRequest http;  // Without a URL.
  bool once = false;
  // Readies the sink to get the body again from its start, after it has had a part.
  std::function<void()> rewind;
};

struct S3Response {
  HttpResponse http;
  // The server's words for a failure.
  std::string code;
  std::string message;
  // An earlier attempt may have taken effect.
  bool repeated = false;

  bool ok() const { return http.status / 100 == 2; }
};

// Signed requests to one bucket. Safe for concurrent use.
class S3Client {
 public:
  explicit S3Client(const StoreAddress& address)
      : location_(S3Location::Parse(address.location)),
        variables_(address.variables),
        http_(variables_) {}

  // `sink` gets the body of a success. Throttling and failures of the
  // server or the network are tried again, and so is a refusal if the credentials have changed.
  S3Response Send(const S3Request& request, const HttpClient::BodySink& sink = nullptr);
  // Throws what a failure means, as in "cannot `action`".
  [[noreturn]] void FailWith(const S3Response& response, const std::string& action);

  const S3Location& location() const { return location_; }
  // Empty for AWS's own. Once it is known, it never changes.
  std::string Endpoint() { return Access(/*reload=*/false).endpoint; }

 private:
  S3Access Access(bool reload);
  S3Response SendOnce(const S3Request& request, const S3Access& access,
                      const HttpClient::BodySink& sink);
  // Whether the same request would now go out differently.
  bool Adapt(const S3Response& refusal, const S3Access& used);

  const S3Location location_;
  const StoreVariables variables_;
  HttpClient http_;

  std::mutex mutex_;  // Guards all below.
  std::optional<S3Access> access_;
  Clock::time_point loaded_at_;
  std::string true_region_;  // If the server has named one.
};

}  // namespace dsec
