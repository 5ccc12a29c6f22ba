// Signs requests with AWS's Signature Version 4. libcurl can too, but several of its releases sign
// some paths and queries wrongly.
#pragma once

#include "layerstore/backends/http_client.h"

namespace dsec {

struct AwsKey {
  // If these are empty, requests are anonymous.
  std::string id;
  std::string secret;
  std::string token;

  bool operator==(const AwsKey&) const = default;
};

struct SigningScope {
  std::string region;
  std::string service;
  // Google's spelling. It refuses a request that has both its own headers and AWS's.
  bool for_google = false;
};

// Adds the headers of a signature. The URL must already be canonical: escaped as EscapeForUrl()
// does, and with its query sorted.
void SignRequest(HttpRequest& request, const AwsKey& key, const SigningScope& scope,
                 int64_t unix_seconds = UnixSeconds());

}  // namespace dsec
