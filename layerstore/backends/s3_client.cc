#include "layerstore/backends/s3_client.h"

#include <algorithm>
#include <pugixml.hpp>
#include <random>

#include "base/error.h"
#include "base/text.h"
#include "base/thread_pool.h"
#include "layerstore/backends/http_read.h"
#include "layerstore/format/sha256.h"

namespace dsec {
namespace {

// The pauses add up to between 6 and 13 seconds.
constexpr int kAttempts = 8;
constexpr Duration kFirstPause(100);
constexpr Duration kLongestRetryAfter = std::chrono::seconds(30);
// Attempts that each wait for a silent server must end too.
constexpr Duration kS3RetryWindow = std::chrono::minutes(2);
// So that a rotated key is usually in use before the old one is refused.
constexpr Duration kAccessLifetime = std::chrono::minutes(5);

// libcurl 7.88 signs the URL as it stands, so it must already be in canonical form.
std::string UrlOf(const std::string& bucket_url, const std::string& prefix,
                  const S3Request& request) {
  std::vector<std::string> parts = {bucket_url};
  const std::string path = request.key ? prefix + *request.key : "";
  for (const std::string_view part : Split(path, '/')) parts.push_back(EscapeForUrl(part));
  return Join(parts, "/") + (request.query.empty() ? "" : "?" + EncodeQuery(request.query));
}

bool IsPassing(const S3Response& response) {
  return response.http.IsPassingFailure() || response.code == "RequestTimeout" ||
         response.code == "SlowDown" || response.code == "ConditionalRequestConflict" ||
         response.code == "OperationAborted";
}

bool IsRefusal(const S3Response& response) {
  const long status = response.http.status;
  return status == 301 || status == 400 || status == 401 || status == 403;
}

// Random, so that 160 nodes that were throttled together do not come back together.
Duration PauseAfter(int attempt) {
  const Duration::rep longest = kFirstPause.count() << (attempt - 1);
  std::random_device random;
  return Duration(std::uniform_int_distribution(longest / 2, longest)(random));
}

}  // namespace

S3Access S3Client::Access(bool reload) {
  const std::scoped_lock lock(mutex_);
  if (!access_) {
    access_ = S3Access::Load(location_, variables_);
    loaded_at_ = Clock::now();
  } else if (reload || Clock::now() - loaded_at_ > kAccessLifetime) {
    // A file that is being rewritten may hold part of a key, or none. Another endpoint is
    // another store.
    BestEffort([&] {
      const S3Access loaded = S3Access::Load(location_, variables_);
      if (!loaded.access_key.empty() && loaded.endpoint == access_->endpoint) access_ = loaded;
    });
    loaded_at_ = Clock::now();
  }
  if (!true_region_.empty()) access_->region = true_region_;
  return *access_;
}

bool S3Client::Adapt(const S3Response& refusal, const S3Access& used) {
  if (const std::string region = refusal.http.Header("x-amz-bucket-region"); IsRegionName(region)) {
    const std::scoped_lock lock(mutex_);
    true_region_ = region;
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
    // With the true hash, the server refuses a body that was damaged on its way.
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
  for (int attempt = 1;; ++attempt) {
    const auto may_retry = [&] {
      return !request.once && attempt < kAttempts && Clock::now() - start < kS3RetryWindow &&
             !request.http.stop.stop_requested();
    };
    Duration pause = PauseAfter(attempt);
    try {
      const S3Access access = Access(/*reload=*/false);
      S3Response response = SendOnce(request, access, sink);
      response.repeated = attempt > 1;
      if (IsRefusal(response) && attempt < kAttempts && Adapt(response, access)) continue;
      if (!IsPassing(response) || !may_retry()) return response;
      pause = std::max(pause, std::min(response.http.retry_after, kLongestRetryAfter));
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kUnavailable || !may_retry()) throw;
    }
    SleepUnlessStopped(pause, request.http.stop);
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
  if (IsPassing(response)) Fail(ErrorKind::kUnavailable, "{}; try again later", cause);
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
    Fail("{}; check the credentials in {}, and what they may do", cause, access.origin);
  }
  Fail("{}; check the store's endpoint, region and style", cause);
}

}  // namespace dsec
