#include "layerstore/backends/s3_client.h"

#include <algorithm>
#include <pugixml.hpp>

#include "base/backoff.h"
#include "base/error.h"
#include "base/text.h"
#include "base/thread_pool.h"
#include "layerstore/backends/http_read.h"
#include "layerstore/format/sha256.h"

namespace dsec {
namespace {

// The pauses add up to between 6 and 13 seconds.
constexpr int kAttempts = 8;
constexpr Duration kFirstS3Pause(100);
constexpr Duration kLongestS3Pause(6400);
constexpr Duration kLongestRetryAfter = std::chrono::seconds(30);
// Bounds the total time when every attempt has to wait for a silent server.
constexpr Duration kS3RetryWindow = std::chrono::minutes(2);
// Credentials are reloaded this often, so a rotated key is usually in use before the old one is
// refused.
constexpr Duration kAccessLifetime = std::chrono::minutes(5);

// libcurl 7.88 signs the URL as it stands, so it must already be in canonical form.
std::string UrlOf(const std::string& bucket_url, const std::string& prefix,
                  const S3Request& request) {
  std::vector<std::string> parts = {bucket_url};
  const std::string path = request.key ? prefix + *request.key : "";
  for (const std::string_view part : Split(path, '/')) parts.push_back(EscapeForUrl(part));
  return Join(parts, "/") + (request.query.empty() ? "" : "?" + EncodeQuery(request.query));
}

bool IsTransient(const S3Response& response) {
  return response.http.IsPassingFailure() || response.code == "RequestTimeout" ||
         response.code == "SlowDown" || response.code == "ConditionalRequestConflict" ||
         response.code == "OperationAborted";
}

bool IsRefusal(const S3Response& response) {
  const long status = response.http.status;
  return status == 301 || status == 400 || status == 401 || status == 403;
}

}  // namespace

S3Access S3Client::Access(bool reload) {
  const std::scoped_lock lock(mutex_);
  if (!access_) {
    access_ = S3Access::Load(location_, variables_);
    loaded_at_ = Clock::now();
  } else if (reload || Clock::now() - loaded_at_ > kAccessLifetime) {
    // Keep the old credentials if the new ones are unusable. A file that is being rewritten may
    // hold part of a key or none, and a different endpoint would be a different store.
    BestEffort([&] {
      const S3Access loaded = S3Access::Load(location_, variables_);
      if (!loaded.access_key.empty() && loaded.endpoint == access_->endpoint) access_ = loaded;
    });
    loaded_at_ = Clock::now();
  }
  if (!bucket_region_.empty()) access_->region = bucket_region_;
  return *access_;
}

bool S3Client::UpdateAccess(const S3Response& refusal, const S3Access& used) {
  if (const std::string region = refusal.http.Header("x-amz-bucket-region"); IsRegionName(region)) {
    const std::scoped_lock lock(mutex_);
    bucket_region_ = region;
  }
  return Access(/*reload=*/true) != used;
}

S3Response S3Client::SendOnce(const S3Request& request, const S3Access& access,
                              const HttpClient::BodySink& sink) {
  HttpRequest http = request.http;
  http.url = UrlOf(access.BucketUrl(location_.bucket), location_.prefix, request);
  http.follow_redirects = false;
  if (!access.access_key.empty()) {
    http.signer = {"aws:amz:" + access.region + ":s3", access.access_key, access.secret_key};
    // Sending the body's hash lets the server reject a body that was damaged in transit.
    http.headers.push_back("x-amz-content-sha256: " + Sha256(http.body).Hex());
    if (!access.session_token.empty()) {
      http.headers.push_back("x-amz-security-token: " + access.session_token);
    }
  }
  std::string page;
  S3Response response{http_.Send(http, [&](const HttpResponse& so_far, std::string_view piece) {
    if (so_far.status / 100 == 2) return !sink || sink(so_far, piece);
    return page.append(piece).size() < kMaxErrorPage;
  })};
  if (pugi::xml_document document; document.load_buffer(page.data(), page.size())) {
    response.code = document.child("Error").child_value("Code");
    response.message = document.child("Error").child_value("Message");
    if (const char* region = document.child("Error").child_value("Region"); *region != '\0') {
      response.http.headers.emplace("x-amz-bucket-region", region);
    }
  }
  return response;
}

S3Response S3Client::Send(const S3Request& request, const HttpClient::BodySink& sink) {
  const Clock::time_point start = Clock::now();
  Backoff backoff(kFirstS3Pause, kLongestS3Pause);
  for (int attempt = 1;; ++attempt) {
    const auto may_retry = [&] {
      return !request.once && attempt < kAttempts && Clock::now() - start < kS3RetryWindow &&
             !request.http.stop.stop_requested();
    };
    Duration retry_after{};
    try {
      const S3Access access = Access(/*reload=*/false);
      S3Response response = SendOnce(request, access, sink);
      response.repeated = attempt > 1;
      if (IsRefusal(response) && attempt < kAttempts && UpdateAccess(response, access)) continue;
      if (!IsTransient(response) || !may_retry()) return response;
      retry_after = std::min(response.http.retry_after, kLongestRetryAfter);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kUnavailable || !may_retry()) throw;
    }
    SleepUnlessStopped(std::max(backoff.Next(), retry_after), request.http.stop);
    if (request.rewind) request.rewind();
  }
}

void S3Client::FailWith(const S3Response& response, const std::string& action) {
  const long status = response.http.status;
  const std::string cause =
      fmt::format("cannot {}: {}", action,
                  response.code.empty()
                      ? fmt::format("HTTP status {}", status)
                      : fmt::format("{} ({})", response.code, response.message.substr(0, 200)));
  if (status == 507 || response.code.find("Quota") != std::string::npos) {
    Fail("{}; free some space there and try again", cause);
  }
  if (IsTransient(response)) {
    throw Error(ErrorKind::kUnavailable, cause + "; try again later")
        .WithRetryAfter(response.http.retry_after);
  }
  if (response.code == "NoSuchBucket") Fail("{}; make the bucket, or correct its name", cause);
  if (response.code == "RequestTimeTooSkewed") Fail("{}; set this machine's clock", cause);
  if (status == 401 || status == 403 || response.code.find("Token") != std::string::npos) {
    const S3Access access = Access(/*reload=*/false);
    if (access.access_key.empty()) {
      Fail(
          "{}; no credentials were found, so set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or "
          "AWS_PROFILE",
          cause);
    }
    Fail("{}; check the credentials in {}, and their permissions", cause, access.origin);
  }
  Fail("{}; check the store's endpoint, region and style", cause);
}

}  // namespace dsec
