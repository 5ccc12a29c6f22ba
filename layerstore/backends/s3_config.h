// Finds the endpoint and credentials of an s3:// store, in the variables and files that AWS's own
// tools read. The instance metadata service is deliberately not asked, so that nothing is ever sent
// to an address that the user did not give.
#pragma once

#include <string>

#include "layerstore/core/store_address.h"

namespace dsec {

// s3://BUCKET[/PREFIX][?endpoint=URL&region=NAME&profile=NAME&style=path|host]
struct S3Location {
  std::string bucket;
  std::string prefix;  // Empty, or ends in '/'.
  // Each of these is empty unless the URL sets it.
  std::string endpoint;
  std::string region;
  std::string profile;
  std::string style;

  // Throws a usage error if `url` does not have the form above.
  static S3Location Parse(const std::string& url);
};

// Everything that is needed to send a request to a bucket.
struct S3Access {
  std::string endpoint;  // Empty for AWS itself.
  std::string region;
  bool path_style = false;
  // If the keys are empty, requests are anonymous.
  std::string access_key;
  std::string secret_key;
  std::string session_token;
  std::string origin;  // Where the keys came from, for error messages.

  // Reads the variables and AWS's files again on each call, so that rotated keys are picked up.
  static S3Access Load(const S3Location& location, const StoreVariables& variables = {});
  // The URL has no trailing slash.
  std::string BucketUrl(const std::string& bucket) const;

  bool operator==(const S3Access&) const = default;
};

bool IsRegionName(const std::string& name);

}  // namespace dsec
