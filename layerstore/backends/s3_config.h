// Finds the endpoint of an s3:// store, in its address and in the variables and files that AWS's
// own tools read.
#pragma once

#include <string>

#include "layerstore/core/store_address.h"

namespace dsec {

// s3://BUCKET[/PREFIX][?endpoint=URL&region=NAME&profile=NAME&style=path|host&service=s3|gcs|oss]
struct S3Location {
  std::string bucket;
  std::string prefix;  // Empty, or ends in '/'.
  // Each of these is empty unless the URL sets it.
  std::string endpoint;
  std::string region;
  std::string profile;
  std::string style;
  std::string service;

  // Throws a usage error if `url` does not have the form above.
  static S3Location Parse(const std::string& url);
};

// Google Cloud Storage and Aliyun OSS speak S3, except in how they create an object only once.
enum class S3Service { kS3, kGoogle, kAliyun };

// Where requests to a bucket go.
struct S3Access {
  std::string endpoint;  // Empty for AWS itself.
  std::string region;
  bool path_style = false;
  S3Service service = S3Service::kS3;

  static S3Access Load(const S3Location& location, const StoreVariables& variables = {});
  // The URL has no trailing slash.
  std::string BucketUrl(const std::string& bucket) const;

  bool operator==(const S3Access&) const = default;
};

bool IsRegionName(const std::string& name);

}  // namespace dsec
