// A real S3 server for benchmarks and tests.
#pragma once

#include <map>
#include <string>

#include "base/files.h"
#include "base/process.h"

namespace dsec {

// Runs MinIO on loopback with one empty bucket, until this object is destroyed.
class S3Server {
 public:
  static constexpr const char* kProgram = "minio";
  static constexpr const char* kBucket = "dsec";

  // The server keeps its data in a directory below `parent`.
  explicit S3Server(const Path& parent = {});

  uint16_t port() const { return port_; }
  // Returns the standard AWS variables that point a client at this server.
  std::map<std::string, std::string> Variables() const;

 private:
  TemporaryDirectory directory_;
  const std::string secret_ = RandomHex(16);
  uint16_t port_ = 0;
  Process process_;
};

}  // namespace dsec
