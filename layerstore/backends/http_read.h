// The handling of range requests that the HTTP and S3 stores share.
#pragma once

#include "layerstore/backends/http_client.h"
#include "layerstore/backends/object_store.h"

namespace dsec {

// The state of one ObjectStore::Read() over HTTP. It also works with a server that ignores the
// Range header. The constructor's arguments must outlive this object.
class HttpRead {
 public:
  HttpRead(const std::string& key, const ReadOptions& options, const ByteSink& sink)
      : key_(key), options_(options), sink_(sink) {}

  // Returns the request to send. The caller fills in the URL.
  HttpRequest Request() const;
  // Takes the next piece of a successful response. Returns false once no more is needed.
  bool Take(const HttpResponse& response, std::string_view piece);
  // Call this before repeating the request. Bytes that the sink already has are then skipped. If
  // the object was replaced in between, the sink gets parts of both versions, which fail their
  // checksum.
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

// An error page of up to this size is read to its end, so that the connection can be reused.
constexpr uint64_t kMaxErrorPage = 64 * kKiB;

}  // namespace dsec
