#include "layerstore/backends/aws_signature.h"

#include <openssl/hmac.h>

#include "base/error.h"
#include "base/text.h"
#include "layerstore/format/sha256.h"

namespace dsec {
namespace {

std::string Hmac(const std::string& key, std::string_view text) {
  std::string code(Digest::kSize, '\0');
  if (HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()),
           reinterpret_cast<const unsigned char*>(text.data()), text.size(),
           reinterpret_cast<unsigned char*>(code.data()), nullptr) == nullptr) {
    Fail("OpenSSL cannot sign a request");
  }
  return code;
}

}  // namespace

void SignRequest(HttpRequest& request, const AwsKey& key, const SigningScope& scope,
                 int64_t unix_seconds) {
  const std::string prefix = scope.for_google ? "x-goog-" : "x-amz-";
  const std::string version = scope.for_google ? "GOOG4" : "AWS4";
  std::string time = FormatTime(unix_seconds);
  std::erase_if(time, [](char letter) { return letter == '-' || letter == ':'; });
  const std::string& url = request.url;
  const size_t host = url.find("://") + 3;
  const size_t path = url.find('/', host);
  const size_t query = std::min(url.find('?'), url.size());
  // With the body's hash, the server rejects a body that was damaged in transit.
  const std::string body =
      Sha256(request.form.empty() ? request.body : std::string_view(EncodeQuery(request.form)))
          .Hex();
  request.headers.insert(request.headers.end(),
                         {"host: " + url.substr(host, path - host), prefix + "date: " + time,
                          prefix + "content-sha256: " + body});
  if (!key.token.empty()) request.headers.push_back(prefix + "security-token: " + key.token);

  // Other headers stay unsigned, so that a proxy may change them.
  std::map<std::string, std::string> headers;
  for (const std::string& header : request.headers) {
    const std::string name = header.substr(0, header.find(':'));
    if (name == "host" || name == "content-type" || name.starts_with("x-"))
      headers[name] = Trim(std::string_view(header).substr(name.size() + 1));
  }
  std::string lines;
  std::vector<std::string> names;
  for (const auto& [name, value] : headers) {
    lines += fmt::format("{}:{}\n", name, value);
    names.push_back(name);
  }
  const std::string canonical =
      Join({request.method, url.substr(path, query - path),
            url.substr(std::min(query + 1, url.size())), lines, Join(names, ";"), body},
           "\n");
  const std::vector<std::string> parts = {time.substr(0, 8), scope.region, scope.service,
                                          scope.for_google ? "goog4_request" : "aws4_request"};
  std::string derived = version + key.secret;
  for (const std::string& part : parts) derived = Hmac(derived, part);
  const std::string algorithm = version + "-HMAC-SHA256";
  const std::string signature =
      Hmac(derived, Join({algorithm, time, Join(parts, "/"), Sha256(canonical).Hex()}, "\n"));
  request.headers.push_back(
      fmt::format("Authorization: {} Credential={}/{}, SignedHeaders={}, Signature={}", algorithm,
                  key.id, Join(parts, "/"), Join(names, ";"), ToHex(signature)));
}

}  // namespace dsec
