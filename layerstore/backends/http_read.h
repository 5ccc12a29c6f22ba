#pragma once

#include "layerstore/backends/http_client.h"
#include "layerstore/backends/object_store.h"

namespace dsec {

// One ObjectStore::Read() over HTTP, from a server that may ignore Range. The arguments must
// outlive it.
class HttpRead {
 public:
  HttpRead(const std::string& key, const ReadOptions& options, const ByteSink& sink)
      : key_(key), options_(options), sink_(sink) {}

  // All but the URL.
  HttpRequest Request() const;
  // Takes the next piece of a successful response. Returns false once no more is needed.
  bool Take(const HttpResponse& response, std::string_view piece);
  // For a repeated request. What has been passed on is skipped. If the object has been replaced
  // meanwhile, the mixture fails its checksum.
  void Rewind() { received_ = 0; }
  // Throws if the answer ended before the range did.
  void Finish(const HttpResponse& response) const;

 private:
  const std::string& key_;
  const ReadOptions& options_;
  const ByteSink& sink_;
  uint64_t received_ = 0;
  uint64_t passed_on_ = 0;
};

// An error page is read to its end so that the connection can be used again, up to this much.
constexpr uint64_t kMaxErrorPage = 64 * kKiB;

}  // namespace dsec
