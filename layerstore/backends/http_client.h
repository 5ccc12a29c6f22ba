// A blocking HTTP client over libcurl, for the HTTP and S3 stores and for container registries.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "base/units.h"
#include "layerstore/core/store_address.h"

namespace dsec {

struct HttpRequest {
  std::string url;
  std::string method = "GET";
  // Each is "Name: value". Authorization is not sent on after a redirect to another host.
  std::vector<std::string> headers;
  // The request fails if the server sends nothing for this long.
  Duration patience = std::chrono::seconds(30);
  std::stop_token stop;
  // If not empty, the request is a POST of these fields. It follows no redirect, since the fields
  // may be secret.
  std::map<std::string, std::string> form;
  std::string unix_socket;  // If set, the client connects here instead of to the URL's host.
  bool follow_redirects = true;
  // Takes the login from ~/.netrc, or from the file that NETRC names. The file is read for each
  // request.
  bool use_netrc = false;

  // The body of a PUT. `on_send` is called before each piece is sent, and may block to limit the
  // rate.
  std::string_view body;
  std::function<void(size_t)> on_send;
};

// The last response, after any redirects.
struct HttpResponse {
  long status = 0;
  std::map<std::string, std::string> headers;  // Names are in lower case.
  // The next two fields are set only once the transfer has ended.
  std::string url;
  Duration retry_after{};

  std::string Header(const std::string& name) const;
  // Whether the status says that the same request may work later.
  bool IsPassingFailure() const;
};

// Sends HTTP(S) requests and reuses its connections. Safe for concurrent use.
//
// Each transfer is one libcurl call on its caller's thread. The sinks verify chunks and may block,
// so on curl's multi interface, which has one thread, each would hold up all other transfers.
class HttpClient {
 public:
  // Receives each piece of the body. It may throw, or return false to end the transfer early.
  using BodySink = std::function<bool(const HttpResponse&, std::string_view piece)>;

  // `variables` select the proxy, the certificate authorities and the .netrc file.
  explicit HttpClient(StoreVariables variables = {});
  ~HttpClient();

  // Makes one attempt. Every HTTP status is returned as a response. A network failure throws
  // kUnavailable.
  HttpResponse Send(const HttpRequest& request, const BodySink& sink);

 private:
  using Handle = std::unique_ptr<void, void (*)(void*)>;
  Handle TakeHandle();

  const StoreVariables variables_;
  std::mutex mutex_;
  std::vector<Handle> idle_;  // Each idle handle keeps its connection open.
};

// Percent-encodes everything except letters, digits and "-._~".
std::string EscapeForUrl(std::string_view text);
// Returns "a=1&b=2", escaped for a query or a form.
std::string EncodeQuery(const std::map<std::string, std::string>& fields);

// Returns `url` without its user name and password. Throws kUsage if the URL is malformed.
std::string WithoutCredentials(const std::string& url);

}  // namespace dsec
