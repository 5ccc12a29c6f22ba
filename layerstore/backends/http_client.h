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
  std::vector<std::string> headers;  // "Name: value". Authorization follows no redirect elsewhere.
  // How long the server may send nothing.
  Duration patience = std::chrono::seconds(30);
  std::stop_token stop;
  // Makes it a POST of these fields, which follows no redirect, since they may be secret.
  std::map<std::string, std::string> form;
  std::string unix_socket;  // Where to connect, instead of the URL's host.
  bool follow_redirects = true;
  // Logs in as ~/.netrc, or the file in NETRC, says at that moment.
  bool use_netrc = false;

  // What a PUT sends. `on_send` hears of each piece first, and may hold it up.
  std::string_view body;
  std::function<void(size_t)> on_send;

  // For AWS's Signature Version 4.
  struct Signer {
    std::string scope;  // "aws:amz:REGION:SERVICE"
    std::string access_key;
    std::string secret_key;
  };
  std::optional<Signer> signer;
};

// The last response, after any redirects.
struct HttpResponse {
  long status = 0;
  std::map<std::string, std::string> headers;  // Names are in lower case.
  // Set once the transfer has ended.
  std::string url;
  Duration retry_after{};

  std::string Header(const std::string& name) const;
  // Whether the status says that the same request may work later.
  bool IsPassingFailure() const;
};

// Blocking HTTP(S) over connections that it keeps and reuses. Safe for concurrent use.
class HttpClient {
 public:
  // Returns false to end the transfer early. It may throw.
  using BodySink = std::function<bool(const HttpResponse&, std::string_view piece)>;

  // `variables` choose the proxy, the authorities and the .netrc.
  explicit HttpClient(StoreVariables variables = {});
  ~HttpClient();

  // Makes one attempt. Any status is a result; a network failure throws kUnavailable.
  HttpResponse Send(const HttpRequest& request, const BodySink& sink);

 private:
  using Handle = std::unique_ptr<void, void (*)(void*)>;
  Handle TakeHandle();

  const StoreVariables variables_;
  std::mutex mutex_;
  std::vector<Handle> idle_;  // Each keeps its connection open.
};

// Escapes all but letters, digits and "-._~".
std::string EscapeForUrl(std::string_view text);
// "a=1&b=2", escaped for a query or a form.
std::string EncodeQuery(const std::map<std::string, std::string>& fields);

// `url` without its user and password. A malformed one is a usage error.
std::string WithoutCredentials(const std::string& url);

}  // namespace dsec
