// A store in an S3 bucket. Every object is uploaded in one request, which S3 makes atomic.

#include <atomic>
#include <ctime>
#include <pugixml.hpp>
#include <utility>

#include "base/error.h"
#include "layerstore/backends/http_read.h"
#include "layerstore/backends/s3_client.h"

namespace dsec {
namespace {

// The object used to test conditional writes. The leading dot hides it from scans.
constexpr const char* kProbeKey = ".conditional-writes";
// A page of a thousand keys takes well under this.
constexpr size_t kMaxListingPage = 16 * kMiB;

int64_t ParseTime(const char* text) {
  std::tm time{};
  if (strptime(text, "%Y-%m-%dT%H:%M:%S", &time) == nullptr) {
    Fail("a listing has the time '{}', which cannot be read; check the store's endpoint", text);
  }
  return timegm(&time);
}

// Web consoles create empty objects whose names end in '/' to show as folders. Scans skip those,
// and hidden names.
bool IsObject(const std::string& key) {
  return !key.empty() && !key.ends_with('/') && key[key.rfind('/') + 1] != '.';
}

bool IsMissingKey(const S3Response& response) {
  return response.http.status == 404 && response.code != "NoSuchBucket";
}

const char* HeaderToCreateOnce(S3Service service) {
  if (service == S3Service::kGoogle) return "x-goog-if-generation-match: 0";
  return service == S3Service::kAliyun ? "x-oss-forbid-overwrite: true" : "If-None-Match: *";
}

bool SaysItExists(const S3Response& response) {
  return response.http.status == 412 || response.code == "FileAlreadyExists";
}

class S3Store final : public ObjectStore {
 public:
  explicit S3Store(const StoreAddress& address) : name_(address.location), client_(address) {}

  std::string Name() const override { return name_; }
  std::string Identity() override {
    const S3Location& location = client_.location();
    return fmt::format("s3://{}/{}?endpoint={}", location.bucket, location.prefix,
                       client_.Endpoint());
  }
  bool GuardsContent() const override { return true; }
  bool IsLocal() const override { return false; }
  bool IsWritable() const override { return true; }

  void Read(const std::string& key, const ReadOptions& options, const ByteSink& sink) override {
    HttpRead read(key, options, sink);
    const S3Response response =
        client_.Send({.key = key,
                      .http = read.Request(),
                      .once = options.once,
                      .rewind = [&] { read.Rewind(); }},
                     [&](const HttpResponse& so_far, std::string_view piece) {
                       Pace(piece.size());
                       return read.Take(so_far, piece);
                     });
    if (IsMissingKey(response)) Fail(ErrorKind::kNotFound, "{} does not exist", key);
    if (!response.ok() && response.http.status != 416) client_.FailWith(response, "read " + key);
    read.Finish(response.http);
  }

  std::optional<uint64_t> Size(const std::string& key) override {
    const S3Response response = client_.Send({.key = key, .http = {.method = "HEAD"}});
    if (IsMissingKey(response)) return std::nullopt;
    if (!response.ok()) client_.FailWith(response, "examine " + key);
    uint64_t size = 0;
    if (!BestEffort(
            [&] { size = ParseCount(response.http.Header("content-length"), 0, UINT64_MAX); })) {
      Fail("the server gives no size for {}; check the store's endpoint", key);
    }
    return size;
  }

  bool Create(const std::string& key, std::string_view bytes) override {
    RequireConditionalWrites();
    const S3Response response = Upload(key, bytes, /*only_new=*/true);
    if (response.ok()) return true;
    if (!SaysItExists(response)) client_.FailWith(response, "write " + key);
    // The existing object may come from our own earlier attempt, whose response was lost.
    return response.repeated && GetIfExists(key) == bytes;
  }

  void Put(const std::string& key, std::string_view bytes) override {
    const S3Response response = Upload(key, bytes, /*only_new=*/false);
    if (!response.ok()) client_.FailWith(response, "write " + key);
  }

  void Delete(const std::string& key) override {
    const S3Response response = client_.Send({.key = key, .http = {.method = "DELETE"}});
    if (!response.ok() && !IsMissingKey(response)) client_.FailWith(response, "delete " + key);
  }

  void Scan(const std::string& folder, const ObjectVisitor& visit) override {
    const std::string& prefix = client_.location().prefix;
    S3Request request{.query = {{"list-type", "2"}, {"prefix", prefix + folder}}};
    for (;;) {
      const pugi::xml_document document = ReadListing(request, folder);
      const pugi::xml_node page = document.child("ListBucketResult");
      for (const pugi::xml_node item : page.children("Contents")) {
        const std::string key = item.child_value("Key");
        if (!key.starts_with(prefix + folder)) FailListing(folder);
        const ObjectInfo object{key.substr(prefix.size()), item.child("Size").text().as_ullong(),
                                ParseTime(item.child_value("LastModified"))};
        if (IsObject(object.key) && !visit(object)) return;
      }
      // A listing that ends early would make garbage collection overlook refs, so the end must be
      // explicit.
      const std::string_view truncated = page.child_value("IsTruncated");
      if (truncated == "false") return;
      const std::string token = page.child_value("NextContinuationToken");
      if (token.empty() || token == std::exchange(request.query["continuation-token"], token)) {
        FailListing(folder);
      }
    }
  }

 private:
  S3Response Upload(const std::string& key, std::string_view bytes, bool only_new) {
    S3Request request{
        .key = key,
        .http = {.method = "PUT", .body = bytes, .on_send = [this](size_t size) { Pace(size); }}};
    if (only_new) request.http.headers.emplace_back(HeaderToCreateOnce(client_.service()));
    return client_.Send(request);
  }

  // Some servers accept the condition and ignore it. Two builders could then both believe that they
  // had created the same ref.
  void RequireConditionalWrites() {
    // The first write may create the probe object, so only the second is sure to be refused.
    for (int attempt = 0; attempt < 2 && !enforces_conditions_; ++attempt) {
      const S3Response response = Upload(kProbeKey, "", /*only_new=*/true);
      if (SaysItExists(response)) {
        enforces_conditions_ = true;
      } else if (!response.ok() && response.http.status != 501) {
        client_.FailWith(response, "write to the bucket");
      }
    }
    if (enforces_conditions_) return;
    Fail(
        "the server does not enforce conditional writes ({}), so two writers could "
        "overwrite each other's versions; {}, or use it only for reading",
        HeaderToCreateOnce(client_.service()),
        client_.service() == S3Service::kAliyun
            ? "choose a bucket that has never had versioning"
            : "upgrade it, add service=gcs or service=oss to its address if it is one of those");
  }

  pugi::xml_document ReadListing(S3Request request, const std::string& folder) {
    std::string text;
    request.rewind = [&] { text.clear(); };
    const S3Response response =
        client_.Send(request, [&](const HttpResponse&, std::string_view piece) {
          return text.append(piece).size() < kMaxListingPage;
        });
    if (!response.ok())
      client_.FailWith(response, "list " + (folder.empty() ? "the bucket" : folder));
    pugi::xml_document document;
    if (!document.load_buffer(text.data(), text.size())) FailListing(folder);
    return document;
  }

  [[noreturn]] static void FailListing(const std::string& folder) {
    Fail("the listing of '{}' is not one of S3's responses; check the store's endpoint", folder);
  }

  const std::string name_;
  S3Client client_;
  std::atomic<bool> enforces_conditions_ = false;
};

}  // namespace

std::shared_ptr<ObjectStore> OpenS3Store(const StoreAddress& address) {
  return std::make_shared<S3Store>(address);
}

}  // namespace dsec
