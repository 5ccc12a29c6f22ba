#include "layerstore/backends/http_client.h"

#include <curl/curl.h>

#include <algorithm>

#include "base/cleanup.h"
#include "base/error.h"
#include "base/text.h"

namespace dsec {
namespace {

constexpr long kReceiveBufferSize = 256 << 10;
constexpr long kMaxRedirects = 10;
constexpr size_t kMaxHeaders = 256;

// One request's state, for libcurl's callbacks.
struct Transfer {
  CURL* handle;
  const HttpRequest& request;
  const HttpClient::BodySink& sink;
  HttpResponse response;
  Clock::time_point last_heard = Clock::now();
  bool ended_early = false;
  std::exception_ptr error;
  size_t sent = 0;
};

size_t OnHeader(char* bytes, size_t /*one*/, size_t size, Transfer* transfer) {
  const std::string_view line(bytes, size);
  HttpResponse& response = transfer->response;
  transfer->last_heard = Clock::now();
  if (line.starts_with("HTTP/")) {
    response.headers.clear();
    curl_easy_getinfo(transfer->handle, CURLINFO_RESPONSE_CODE, &response.status);
  } else if (const size_t colon = line.find(':');
             colon != std::string_view::npos && response.headers.size() < kMaxHeaders) {
    std::string name(line.substr(0, colon));
    for (char& letter : name) letter = static_cast<char>(std::tolower(letter & 0x7F));
    response.headers.emplace(name, Trim(line.substr(colon + 1)));
  }
  return size;
}

size_t OnBody(char* bytes, size_t /*one*/, size_t size, Transfer* transfer) {
  try {
    transfer->ended_early = !transfer->sink(transfer->response, {bytes, size});
  } catch (...) {
    transfer->error = std::current_exception();
  }
  transfer->last_heard = Clock::now();
  return transfer->ended_early || transfer->error ? 0 : size;
}

size_t OnSend(char* buffer, size_t /*one*/, size_t room, Transfer* transfer) {
  const size_t size = transfer->request.body.copy(buffer, room, transfer->sent);
  transfer->sent += size;
  if (transfer->request.on_send) BestEffort([&] { transfer->request.on_send(size); });
  transfer->last_heard = Clock::now();
  return size;
}

// libcurl rewinds and resends the body if a reused connection turns out to be closed.
int OnRewind(Transfer* transfer, curl_off_t offset, int /*from_start*/) {
  transfer->sent = std::min<size_t>(offset, transfer->request.body.size());
  return CURL_SEEKFUNC_OK;
}

// Handles are reused, so every option here is set for every request.
void SetMethod(CURL* curl, const HttpRequest& request) {
  const std::string& method = request.method;
  curl_easy_setopt(curl, CURLOPT_HTTPGET, 1L);
  curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, method == "DELETE" ? "DELETE" : nullptr);
  if (method == "HEAD") curl_easy_setopt(curl, CURLOPT_NOBODY, 1L);
  if (method == "PUT") {
    curl_easy_setopt(curl, CURLOPT_UPLOAD, 1L);
    curl_easy_setopt(curl, CURLOPT_INFILESIZE_LARGE, static_cast<curl_off_t>(request.body.size()));
  }
  if (method == "POST" || !request.form.empty()) {
    curl_easy_setopt(curl, CURLOPT_COPYPOSTFIELDS, EncodeQuery(request.form).c_str());
  }
  curl_easy_setopt(curl, CURLOPT_NETRC,
                   request.use_netrc ? CURL_NETRC_OPTIONAL : CURL_NETRC_IGNORED);
}

void SetIfAny(CURL* curl, CURLoption option, const std::string& value) {
  curl_easy_setopt(curl, option, value.empty() ? nullptr : value.c_str());
}

int OnProgress(Transfer* transfer, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
  const bool stalled = Clock::now() - transfer->last_heard > transfer->request.patience;
  return stalled || transfer->request.stop.stop_requested() ? 1 : 0;
}

[[noreturn]] void FailTransfer(CURLcode code, const char* detail) {
  const char* reason = *detail != '\0' ? detail : curl_easy_strerror(code);
  switch (code) {
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CACERT_BADFILE:
      Fail("{}; set SSL_CERT_FILE to a file with the server's certificate authority", reason);
    case CURLE_URL_MALFORMAT:
    case CURLE_UNSUPPORTED_PROTOCOL:
    case CURLE_TOO_MANY_REDIRECTS:
      Fail("{}; check the address", reason);
    case CURLE_ABORTED_BY_CALLBACK:
      Fail(ErrorKind::kUnavailable, "the server stopped answering; check that it is up");
    default:
      Fail(ErrorKind::kUnavailable, "{}; check that the server is up", reason);
  }
}

}  // namespace

std::string HttpResponse::Header(const std::string& name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? "" : found->second;
}

bool HttpResponse::IsPassingFailure() const {
  return status == 408 || status == 429 || (status >= 500 && status != 501 && status != 507);
}

HttpClient::HttpClient(StoreVariables variables) : variables_(std::move(variables)) {
  static const CURLcode initialised = curl_global_init(CURL_GLOBAL_DEFAULT);
  if (initialised != CURLE_OK) Fail("cannot start libcurl: {}", curl_easy_strerror(initialised));
}

HttpClient::~HttpClient() = default;

HttpClient::Handle HttpClient::TakeHandle() {
  if (const std::scoped_lock lock(mutex_); !idle_.empty()) {
    Handle handle = std::move(idle_.back());
    idle_.pop_back();
    return handle;
  }
  Handle handle(curl_easy_init(), curl_easy_cleanup);
  if (!handle) Fail("cannot start libcurl");
  CURL* curl = handle.get();
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "dsec");
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(curl, CURLOPT_MAXREDIRS, kMaxRedirects);
  curl_easy_setopt(curl, CURLOPT_TCP_KEEPALIVE, 1L);
  curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, kReceiveBufferSize);
  curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, OnHeader);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, OnBody);
  curl_easy_setopt(curl, CURLOPT_READFUNCTION, OnSend);
  curl_easy_setopt(curl, CURLOPT_SEEKFUNCTION, OnRewind);
  // Waiting for "100 Continue" would cost a round trip.
  curl_easy_setopt(curl, CURLOPT_EXPECT_100_TIMEOUT_MS, 1L);
  curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, OnProgress);
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
  SetIfAny(curl, CURLOPT_NETRC_FILE, variables_["NETRC"]);
  SetIfAny(curl, CURLOPT_CAINFO, variables_.FirstOf({"SSL_CERT_FILE", "CURL_CA_BUNDLE"}));
  SetIfAny(curl, CURLOPT_NOPROXY, variables_.FirstOf({"no_proxy", "NO_PROXY"}));
  return handle;
}

HttpResponse HttpClient::Send(const HttpRequest& request, const BodySink& sink) {
  Handle handle = TakeHandle();
  CURL* curl = handle.get();
  curl_slist* headers = nullptr;
  const Cleanup free_headers([&] { curl_slist_free_all(headers); });
  for (const std::string& header : request.headers) {
    if (header.find_first_of("\r\n") != std::string::npos) Fail("an HTTP header has a line break");
    headers = curl_slist_append(headers, header.c_str());
  }

  Transfer transfer{curl, request, sink};
  char detail[CURL_ERROR_SIZE] = "";
  curl_easy_setopt(curl, CURLOPT_URL, request.url.c_str());
  // A ref cannot be verified against a digest, so a redirect must not lead from HTTPS to HTTP.
  curl_easy_setopt(curl, CURLOPT_REDIR_PROTOCOLS_STR,
                   request.url.starts_with("https:") ? "https" : "http,https");
  SetMethod(curl, request);
  SetIfAny(curl, CURLOPT_PROXY,
           request.url.starts_with("https:")
               ? variables_.FirstOf({"https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"})
               : variables_.FirstOf({"http_proxy", "all_proxy", "ALL_PROXY"}));
  curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION,
                   request.follow_redirects && request.form.empty() ? 1L : 0L);
  SetIfAny(curl, CURLOPT_UNIX_SOCKET_PATH, request.unix_socket);
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, detail);
  for (const CURLoption option : {CURLOPT_HEADERDATA, CURLOPT_WRITEDATA, CURLOPT_READDATA,
                                  CURLOPT_SEEKDATA, CURLOPT_XFERINFODATA}) {
    curl_easy_setopt(curl, option, &transfer);
  }
  const CURLcode code = curl_easy_perform(curl);
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, nullptr);

  if (transfer.error) std::rethrow_exception(transfer.error);
  if (code != CURLE_OK && !transfer.ended_early) FailTransfer(code, detail);
  const char* last_url = nullptr;
  curl_easy_getinfo(curl, CURLINFO_EFFECTIVE_URL, &last_url);
  if (last_url != nullptr) transfer.response.url = last_url;
  curl_off_t seconds = 0;
  curl_easy_getinfo(curl, CURLINFO_RETRY_AFTER, &seconds);
  transfer.response.retry_after =
      std::chrono::seconds(std::clamp<curl_off_t>(seconds, 0, INT32_MAX));
  const std::scoped_lock lock(mutex_);
  idle_.push_back(std::move(handle));
  return std::move(transfer.response);
}

std::string EscapeForUrl(std::string_view text) {
  if (text.empty()) return "";  // libcurl treats a length of 0 as a request to call strlen().
  const std::unique_ptr<char, void (*)(void*)> escaped(
      curl_easy_escape(nullptr, text.data(), static_cast<int>(text.size())), curl_free);
  if (!escaped) Fail("cannot escape part of a URL");
  return escaped.get();
}

std::string EncodeQuery(const std::map<std::string, std::string>& fields) {
  std::string query;
  for (const auto& [name, value] : fields) {
    query += fmt::format("{}{}={}", query.empty() ? "" : "&", name, EscapeForUrl(value));
  }
  return query;
}

std::string WithoutCredentials(const std::string& url) {
  const std::unique_ptr<CURLU, void (*)(CURLU*)> parsed(curl_url(), curl_url_cleanup);
  CURLUcode code = curl_url_set(parsed.get(), CURLUPART_URL, url.c_str(), 0);
  char* text = nullptr;
  const Cleanup free_text([&] { curl_free(text); });
  if (code == CURLUE_OK) {
    curl_url_set(parsed.get(), CURLUPART_USER, nullptr, 0);
    curl_url_set(parsed.get(), CURLUPART_PASSWORD, nullptr, 0);
    code = curl_url_get(parsed.get(), CURLUPART_URL, &text, 0);
  }
  if (code != CURLUE_OK) {
    // The text before an '@' may be a password, so the message leaves it out.
    Fail(ErrorKind::kUsage, "'{}' is not a valid URL: {}", url.substr(url.rfind('@') + 1),
         curl_url_strerror(code));
  }
  return text;
}

}  // namespace dsec
