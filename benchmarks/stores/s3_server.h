#pragma once

#include <map>
#include <string>

#include "base/files.h"
#include "base/process.h"

namespace dsec {

// A MinIO server on loopback, with one empty bucket. It ends with this object.
class S3Server {
 public:
  static constexpr const char* kProgram = "minio";
  static constexpr const char* kBucket = "dsec";

  // Its data goes in a directory beneath `parent`.
  explicit S3Server(const Path& parent = {});

  uint16_t port() const { return port_; }
  // The standard variables that lead a client to it.
  std::map<std::string, std::string> Variables() const;

 private:
  TemporaryDirectory directory_;
  const std::string secret_ = RandomHex(16);
  uint16_t port_ = 0;
  Process process_;
};

}  // namespace dsec
