#include "builder/oci/registry_endpoint.h"

#include <algorithm>
#include <condition_variable>

#include "base/backoff.h"
#include "base/error.h"
#include "builder/oci/documents.h"
#include "builder/oci/reference.h"
#include "layerstore/format/sha256.h"

namespace dsec {
namespace {

// Pauses double, so a dead registry costs at most 8 s. A mirror gets fewer attempts, because the
// registry is tried after it.
constexpr int kAttempts = 6;
constexpr int kMirrorAttempts = 2;
constexpr Duration kFirstPause{250};
constexpr Duration kLongestPause{4000};
// A rate limit may ask us to wait for hours, which the user could not tell from a hang.
constexpr Duration kMaxRetryAfter = std::chrono::minutes(2);
// The size limit for token responses and error messages.
constexpr size_t kMaxAnswerSize = kMiB;

constexpr const char* kAcceptManifests =
    "Accept: application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, "
    "application/vnd.docker.distribution.manifest.list.v2+json, "
    "application/vnd.docker.distribution.manifest.v2+json";

bool IsSuccess(const HttpResponse& response) { return response.status / 100 == 2; }

bool IsRefusal(const HttpResponse& response) {
  return response.status == 401 || response.status == 403;
}

std::string DescribeResponse(const HttpResponse& response, const std::string& body) {
  return fmt::format("HTTP {}{}", response.status, ServerMessage(body));
}

bool AppendToBody(std::string& body, std::string_view piece) {
  body += piece;
  return body.size() < kMaxAnswerSize;
}

}  // namespace

void RegistryConnections::DelayRequests(const std::string& host, Duration time) {
  const std::scoped_lock lock(mutex_);
  not_before_[host] = std::max(not_before_[host], Clock::now() + time);
}

void RegistryConnections::WaitUntilAllowed(const std::string& host, Duration least,
                                           const std::stop_token& stop) {
  const Clock::time_point earliest = Clock::now() + least;
  std::condition_variable_any stopped;
  for (std::unique_lock lock(mutex_); !stop.stop_requested();) {
    const Clock::time_point turn = std::max(earliest, not_before_[host]);
    if (Clock::now() >= turn) return;
    stopped.wait_until(lock, stop, turn, [] { return false; });
  }
  Fail("the request was stopped");
}

RegistryEndpoint::RegistryEndpoint(std::shared_ptr<RegistryConnections> connections,
                                   RegistryAddress address)
    : connections_(std::move(connections)),
      address_(std::move(address)),
      origin_(fmt::format("{}://{}/", address_.plain_http ? "http" : "https",
                          ApiHost(address_.registry))) {}

std::optional<Digest> RegistryEndpoint::FindDigest(const std::string& tag,
                                                   const std::stop_token& stop) {
  std::optional<Digest> digest;
  BestEffort([&] {
    const HttpResponse response = Send(
        {.url = "manifests/" + tag, .method = "HEAD", .headers = {kAcceptManifests}, .stop = stop});
    digest = Digest::Parse(response.Header("docker-content-digest"));
  });
  return digest;
}

std::string RegistryEndpoint::GetManifest(const std::string& name, std::optional<Digest> digest,
                                          const std::stop_token& stop) {
  std::string bytes;
  HttpResponse response;
  Retry(0, stop, [&] {
    bytes.clear();
    response =
        Send({.url = "manifests/" + name, .headers = {kAcceptManifests}, .stop = stop},
             [&](const HttpResponse&, std::string_view piece) {
               bytes += piece;
               if (bytes.size() <= kMaxDocumentSize) return true;
               Fail("the manifest is larger than the limit of {}", FormatSize(kMaxDocumentSize));
             });
  });
  // The digest of a schema 1 manifest excludes its signature, so it would not match. Skip the
  // check, and let the parser refuse schema 1 with a clear message.
  if (!digest && !response.Header("content-type").ends_with("prettyjws")) {
    BestEffort([&] { digest = Digest::Parse(response.Header("docker-content-digest")); });
  }
  if (digest && Sha256(bytes) != *digest) {
    Fail(ErrorKind::kDamaged, "the manifest does not match its digest {}; push the image again",
         digest->ToString());
  }
  return bytes;
}

void RegistryEndpoint::GetBlob(const Digest& digest, uint64_t size, uint64_t& offset,
                               const PieceWriter& write, const std::stop_token& stop) {
  Retry(offset, stop, [&] {
    if (offset >= size) return;
    const uint64_t start = offset;
    std::optional<uint64_t> to_skip;
    HttpRequest request{.url = "blobs/" + digest.ToString(), .stop = stop};
    if (start > 0) request.headers = {fmt::format("Range: bytes={}-", start)};
    Send(std::move(request), [&](const HttpResponse& response, std::string_view piece) {
      if (!to_skip) {
        // A server that ignores Range starts again from the first byte.
        to_skip = response.status == 200 ? start : 0;
        if (response.status == 206 &&
            !response.Header("content-range").starts_with(fmt::format("bytes {}-", start))) {
          Fail("the server sent another range than was asked for");
        }
      }
      const size_t skipped = std::min<uint64_t>(*to_skip, piece.size());
      *to_skip -= skipped;
      write(piece.substr(skipped));
      offset += piece.size() - skipped;
      return true;
    });
    if (offset < size) {
      Fail(ErrorKind::kUnavailable, "the download ended after {} of {} bytes; try again later",
           offset, size);
    }
  });
}

void RegistryEndpoint::Retry(const uint64_t& progress, const std::stop_token& stop,
                             const std::function<void()>& attempt) {
  const int limit = address_.mirrored.empty() ? kAttempts : kMirrorAttempts;
  Backoff backoff(kFirstPause, kLongestPause);
  for (int failures = 0;;) {
    if (failures == 0) backoff.Reset();
    connections_->WaitUntilAllowed(registry(), failures == 0 ? Duration(0) : backoff.Next(), stop);
    const uint64_t before = progress;
    try {
      return attempt();
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kUnavailable) throw;
      // This is OpenSSL's message for a response that is not TLS.
      if (std::string_view(error.what()).find("wrong version number") != std::string_view::npos) {
        Fail("the server does not speak HTTPS; if that is intended, add --plain-http");
      }
      failures = progress > before ? 0 : failures + 1;
      if (failures == limit) throw;
    }
  }
}

HttpResponse RegistryEndpoint::Send(HttpRequest request, const HttpClient::BodySink& sink) {
  std::string& url = request.url;
  if (url.starts_with('/')) {
    url = origin_ + url.substr(1);
  } else if (!url.starts_with("http://") && !url.starts_with("https://")) {
    url = fmt::format("{}v2/{}/{}", origin_, address_.repository, url);
  }
  if (!address_.mirrored.empty()) url += "?" + EncodeQuery({{"ns", address_.mirrored}});
  std::unique_lock lock(mutex_);
  std::string authorization = url.starts_with(origin_) ? authorization_ : "";
  lock.unlock();
  const size_t own_headers = request.headers.size();
  for (bool logged_in = false;; logged_in = true) {
    request.headers.resize(own_headers);
    if (!authorization.empty()) request.headers.push_back("Authorization: " + authorization);
    std::string body;
    HttpResponse response =
        connections_->http().Send(request, [&](const HttpResponse& head, std::string_view piece) {
          return sink && IsSuccess(head) ? sink(head, piece) : AppendToBody(body, piece);
        });
    if (IsSuccess(response)) return response;
    ThrowIfTransient(response, body);
    const std::string answer = DescribeResponse(response, body);
    if (response.status == 404) Fail(ErrorKind::kNotFound, "{}; check the image's name", answer);
    if (!IsRefusal(response)) Fail("{}; check that this is a registry", answer);
    // We were redirected to another host, which must not get the registry's credentials. The signed
    // URL may simply have expired, so the request can be retried.
    if (!response.url.starts_with(origin_)) {
      Fail(ErrorKind::kUnavailable, "{} from where the registry redirects to; try again later",
           answer);
    }
    if (logged_in || response.status == 403) {
      lock.lock();
      FailLogin(answer, credentials_);
    }
    authorization = LogIn(Challenge::Parse(response.Header("www-authenticate")), request.stop);
  }
}

std::string RegistryEndpoint::LogIn(Challenge challenge, const std::stop_token& stop) {
  const Credentials credentials = Credentials::Find(registry());
  std::string authorization;
  if (challenge.scheme == "bearer") {
    authorization = "Bearer " + FetchToken(std::move(challenge), credentials, stop);
  } else if (challenge.scheme == "basic" && !credentials.basic.empty()) {
    authorization = "Basic " + credentials.basic;
  } else {
    FailLogin("HTTP 401", credentials);
  }
  const std::scoped_lock lock(mutex_);
  credentials_ = credentials;
  return authorization_ = authorization;
}

std::string RegistryEndpoint::FetchToken(Challenge challenge, const Credentials& credentials,
                                         const std::stop_token& stop) {
  if (!credentials.bearer_token.empty()) return credentials.bearer_token;
  const std::string realm = challenge.parameters["realm"];
  if (!realm.starts_with("https://") && !(address_.plain_http && realm.starts_with("http://"))) {
    Fail("the token server '{}' does not use HTTPS; correct the registry's settings", realm);
  }
  HttpRequest request{.url = realm, .stop = stop};
  std::map<std::string, std::string> fields{
      {"scope", fmt::format("repository:{}:pull", address_.repository)}};
  for (const char* name : {"scope", "service"}) {
    if (!challenge.parameters[name].empty()) fields[name] = challenge.parameters[name];
  }
  if (credentials.identity_token.empty()) {
    request.url += (realm.find('?') == std::string::npos ? "?" : "&") + EncodeQuery(fields);
    if (!credentials.basic.empty()) request.headers = {"Authorization: Basic " + credentials.basic};
  } else {
    request.form = std::move(fields);
    request.form.insert({{"grant_type", "refresh_token"},
                         {"client_id", "dsec"},
                         {"refresh_token", credentials.identity_token}});
  }
  std::string body;
  try {
    const HttpResponse response = connections_->http().Send(
        request,
        [&](const HttpResponse&, std::string_view piece) { return AppendToBody(body, piece); });
    ThrowIfTransient(response, body);
    if (!IsSuccess(response)) FailLogin(DescribeResponse(response, body), credentials);
    return ParseToken(body);
  } catch (const Error& error) {
    throw error.Within("token server " + realm);
  }
}

void RegistryEndpoint::ThrowIfTransient(const HttpResponse& response, const std::string& body) {
  if (!response.IsPassingFailure()) return;
  connections_->DelayRequests(registry(), std::min(response.retry_after, kMaxRetryAfter));
  Fail(ErrorKind::kUnavailable, "{}; try again later", DescribeResponse(response, body));
}

void RegistryEndpoint::FailLogin(const std::string& answer, const Credentials& credentials) const {
  const char* state = credentials.empty() ? "there are no credentials" : "the login was refused";
  Fail("{}, and {}; check the image's name, and run `docker login {}`", answer,
       credentials.problem.empty() ? state : "no login was found in " + credentials.problem,
       registry());
}

}  // namespace dsec
