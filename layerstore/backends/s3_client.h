// The S3 protocol below the S3 store: signing, credentials, retries and error responses.
#pragma once

#include <map>
#include <mutex>
#include <string>

#include "layerstore/backends/aws_credentials.h"
#include "layerstore/backends/http_client.h"
#include "layerstore/backends/s3_config.h"

namespace dsec {

struct S3Request {
  // Relative to the store's prefix. Without a key, the request is for the bucket itself.
  std::optional<std::string> key;
  std::map<std::string, std::string> query;
  HttpRequest http;  // The client fills in the URL.
  bool once = false;
  // Called before a retry, to tell the sink that the body will arrive again from its start.
  std::function<void()> rewind;
};

struct S3Response {
  HttpResponse http;
  // The error code and message from the server's response.
  std::string code;
  std::string message;
  // Whether the request was retried. If so, an earlier attempt may have taken effect.
  bool repeated = false;

  bool ok() const { return http.status / 100 == 2; }
};

// Sends signed requests to one bucket. Safe for concurrent use.
class S3Client {
 public:
  explicit S3Client(const StoreAddress& address)
      : location_(S3Location::Parse(address.location)),
        variables_(address.variables),
        http_(variables_) {}

  // `sink` receives the body of a successful response. Throttling, server errors and network
  // failures are retried. A refused request is retried if the credentials or the region have
  // changed.
  S3Response Send(const S3Request& request, const HttpClient::BodySink& sink = nullptr);
  // Throws the error for a failed response. The message starts with "cannot `action`".
  [[noreturn]] void FailWith(const S3Response& response, const std::string& action);

  const S3Location& location() const { return location_; }
  // Empty for AWS itself. The endpoint never changes once it has been loaded.
  std::string Endpoint() { return Access().endpoint; }
  S3Service service() { return Access().service; }

 private:
  S3Access Access();
  AwsCredentials Credentials(bool refused = false);
  S3Response SendOnce(const S3Request& request, const S3Access& access, const AwsKey& key,
                      const HttpClient::BodySink& sink);
  // Reloads the credentials and takes the region from `refusal`. Returns whether either differs
  // from `used`.
  bool UpdateAccess(const S3Response& refusal, const S3Access& used, const AwsKey& used_key);

  const S3Location location_;
  const StoreVariables variables_;
  HttpClient http_;
  CredentialCache credentials_;

  std::mutex mutex_;  // Guards all below.
  std::optional<S3Access> access_;
};

}  // namespace dsec
