#include "layerstore/backends/s3_client.h"

#include <algorithm>
#include <pugixml.hpp>

#include "base/backoff.h"
#include "base/error.h"
#include "base/text.h"
#include "base/thread_pool.h"
#include "layerstore/backends/http_read.h"

namespace dsec {
namespace {

// The pauses add up to between 6 and 13 seconds.
constexpr int kAttempts = 8;
constexpr Duration kFirstS3Pause(100);
constexpr Duration kLongestS3Pause(6400);
constexpr Duration kLongestRetryAfter = std::chrono::seconds(30);
// Bounds the total time when every attempt has to wait for a silent server.
constexpr Duration kS3RetryWindow = std::chrono::minutes(2);

// The result is canonical, as a signature needs.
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

S3Access S3Client::Access() {
  const std::scoped_lock lock(mutex_);
  if (!access_) access_ = S3Access::Load(location_, variables_);
  return *access_;
}

AwsCredentials S3Client::Credentials(bool refused) {
  return credentials_.Get(
      [this] {
        return FindCredentials(location_.profile, S3Access::Load(location_, variables_).region,
                               variables_);
      },
      refused);
}

bool S3Client::UpdateAccess(const S3Response& refusal, const S3Access& used,
                            const AwsKey& used_key) {
  if (const std::string region = refusal.http.Header("x-amz-bucket-region"); IsRegionName(region)) {
    const std::scoped_lock lock(mutex_);
    access_->region = region;
  }
  return Access() != used || Credentials(/*refused=*/true).key != used_key;
}

S3Response S3Client::SendOnce(const S3Request& request, const S3Access& access, const AwsKey& key,
                              const HttpClient::BodySink& sink) {
  HttpRequest http = request.http;
  http.url = UrlOf(access.BucketUrl(location_.bucket), location_.prefix, request);
  http.follow_redirects = false;
  if (!key.id.empty()) {
    SignRequest(http, key,
                access.service == S3Service::kGoogle ? SigningScope{"auto", "storage", true}
                                                     : SigningScope{access.region, "s3"});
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
      const S3Access access = Access();
      const AwsKey key = Credentials().key;
      S3Response response = SendOnce(request, access, key, sink);
      response.repeated = attempt > 1;
      if (IsRefusal(response) && attempt < kAttempts && UpdateAccess(response, access, key))
        continue;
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
  if (response.code == "SecondLevelDomainForbidden")
    Fail("{}; add style=host to the address", cause);
  if (response.code == "RequestTimeTooSkewed") Fail("{}; set this machine's clock", cause);
  if (status == 401 || status == 403 || response.code.find("Token") != std::string::npos) {
    const AwsCredentials credentials = Credentials();
    if (credentials.key.id.empty()) {
      Fail(
          "{}; no credentials were found, and {}; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, "
          "or AWS_PROFILE",
          cause, credentials.origin);
    }
    Fail("{}; check the credentials in {}, and their permissions", cause, credentials.origin);
  }
  Fail("{}; check the store's endpoint, region and style", cause);
}

}  // namespace dsec
