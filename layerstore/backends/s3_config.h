// Where an s3:// store is, and who we are there, from the sources that AWS's own tools read. The
// instance metadata service is not among them: nothing is ever sent to an address that the user did
// not give.
#pragma once

#include <string>

#include "layerstore/core/store_address.h"

namespace dsec {

// s3://BUCKET[/PREFIX][?endpoint=URL&region=NAME&profile=NAME&style=path|host]
struct S3Location {
  std::string bucket;
  std::string prefix;  // Empty, or ends in '/'.
  // These are empty unless the URL has them.
  std::string endpoint;
  std::string region;
  std::string profile;
  std::string style;

  // Anything else is a usage error.
  static S3Location Parse(const std::string& url);
};

struct S3Access {
  std::string endpoint;  // Empty for AWS's own.
  std::string region;
  bool path_style = false;
  // With no key, requests are anonymous.
  std::string access_key;
  std::string secret_key;
  std::string session_token;
  std::string origin;  // Of the key, for messages.

  // Reads the variables and the shared files as they are now.
  static S3Access Load(const S3Location& location, const StoreVariables& variables = {});
  // With no slash at the end.
  std::string BucketUrl(const std::string& bucket) const;

  bool operator==(const S3Access&) const = default;
};

bool IsRegionName(const std::string& name);

}  // namespace dsec
