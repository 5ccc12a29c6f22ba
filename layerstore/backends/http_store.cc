// A read-only store: a store's directory, served by any static web server.

#include "base/error.h"
#include "layerstore/backends/http_read.h"

namespace dsec {
namespace {

std::string WithoutLastSlash(const std::string& url) {
  return url.substr(0, url.find_last_not_of('/') + 1);
}

void CheckStatus(const std::string& key, const HttpResponse& response) {
  const long status = response.status;
  if (status == 200 || status == 206) return;
  if (status == 404 || status == 410) Fail(ErrorKind::kNotFound, "{} does not exist", key);
  if (status == 416) Fail(ErrorKind::kDamaged, "{} is cut short", key);
  if (response.IsPassingFailure()) {
    throw Error(ErrorKind::kUnavailable,
                fmt::format("HTTP status {} for {}; try again later", status, key))
        .WithRetryAfter(response.retry_after);
  }
  Fail("HTTP status {} for {}; check the store's address and who may read it", status, key);
}

class HttpStore final : public ObjectStore {
 public:
  explicit HttpStore(const StoreAddress& address)
      : url_(WithoutLastSlash(address.location)),
        name_(WithoutLastSlash(WithoutCredentials(address.location))),
        client_(address.variables) {
    if (url_.find_first_of("?#") != std::string::npos) {
      Fail(ErrorKind::kUsage, "a store's URL cannot have a query or a fragment; remove it");
    }
  }

  std::string Name() const override { return name_; }
  bool IsLocal() const override { return false; }
  bool IsWritable() const override { return false; }

  void Read(const std::string& key, const ReadOptions& options, const ByteSink& sink) override {
    HttpRead read(key, options, sink);
    HttpRequest request = read.Request();
    request.url = url_ + "/" + key;
    request.use_netrc = true;
    uint64_t error_bytes = 0;
    const auto on_body = [&](const HttpResponse& response, std::string_view piece) {
      Pace(piece.size());
      if (response.status == 200 || response.status == 206) return read.Take(response, piece);
      return (error_bytes += piece.size()) < kMaxErrorPage;
    };
    const HttpResponse response = client_.Send(request, on_body);
    CheckStatus(key, response);
    read.Finish(response);
  }

  std::optional<uint64_t> Size(const std::string& key) override {
    // Redirects to signed URLs often refuse HEAD, so this asks for the first byte instead.
    const HttpResponse response = client_.Send(
        {.url = url_ + "/" + key, .headers = {"Range: bytes=0-0"}, .use_netrc = true},
        [](const HttpResponse& so_far, std::string_view) { return so_far.status == 206; });
    if (response.status == 404 || response.status == 410) return std::nullopt;
    if (response.status == 416) return 0;
    CheckStatus(key, response);
    const std::string total =
        response.Header(response.status == 206 ? "content-range" : "content-length");
    uint64_t size = 0;
    if (!BestEffort(
            [&] { size = ParseCount(total.substr(total.rfind('/') + 1), 0, UINT64_MAX); })) {
      Read(key, {}, [&](std::string_view piece) { size += piece.size(); });
    }
    return size;
  }

  bool Create(const std::string&, std::string_view) override { FailReadOnly(); }
  void Put(const std::string&, std::string_view) override { FailReadOnly(); }
  void Delete(const std::string&) override { FailReadOnly(); }
  void Scan(const std::string&, const ObjectVisitor&) override { FailReadOnly(); }

 private:
  [[noreturn]] static void FailReadOnly() {
    Fail(
        "a store over HTTP cannot be written or listed; name the directory or the s3:// bucket "
        "behind it");
  }

  const std::string url_;
  const std::string name_;
  HttpClient client_;
};

}  // namespace

std::shared_ptr<ObjectStore> OpenHttpStore(const StoreAddress& address) {
  return std::make_shared<HttpStore>(address);
}

}  // namespace dsec
