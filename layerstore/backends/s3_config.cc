#include "layerstore/backends/s3_config.h"

#include <algorithm>
#include <map>

#include <span>
#include "base/error.h"
#include "base/text.h"
#include "layerstore/backends/aws_profile.h"
#include "layerstore/backends/http_client.h"

namespace dsec {
namespace {

bool IsMadeOf(std::string_view text, std::string_view punctuation) {
  return !text.empty() && std::ranges::all_of(text, [&](unsigned char letter) {
    return std::isalnum(letter) != 0 ||
           punctuation.find(static_cast<char>(letter)) != std::string_view::npos;
  });
}

void ParseQuery(std::string_view query, S3Location& location) {
  const std::map<std::string_view, std::string*> fields = {{"endpoint", &location.endpoint},
                                                           {"profile", &location.profile},
                                                           {"region", &location.region},
                                                           {"service", &location.service},
                                                           {"style", &location.style}};
  for (const std::string_view pair : Split(query, '&')) {
    const size_t equals = pair.find('=');
    const auto field = fields.find(pair.substr(0, equals));
    if (field == fields.end() || equals == std::string_view::npos) {
      Fail(ErrorKind::kUsage,
           "an s3:// address has no option '{}'; give endpoint=, region=, profile=, style= or "
           "service=",
           pair.substr(0, equals));
    }
    *field->second = pair.substr(equals + 1);
  }
  if (!location.style.empty() && location.style != "path" && location.style != "host") {
    Fail(ErrorKind::kUsage, "'{}' is not a style; choose path or host", location.style);
  }
  if (!location.service.empty() && location.service != "s3" && location.service != "gcs" &&
      location.service != "oss") {
    Fail(ErrorKind::kUsage, "'{}' is not a service; choose s3, gcs or oss", location.service);
  }
}

S3Service ServiceOf(const std::string& named, const std::string& endpoint) {
  const std::vector<std::string_view> parts = Split(endpoint, '/');
  const std::string_view host = parts.size() > 2 ? Split(parts[2], ':')[0] : "";
  if (named.empty() ? host.ends_with(".googleapis.com") : named == "gcs") return S3Service::kGoogle;
  if (named.empty() ? host.ends_with(".aliyuncs.com") : named == "oss") return S3Service::kAliyun;
  return S3Service::kS3;
}

void CheckEndpoint(const std::string& endpoint) {
  const bool is_http = endpoint.starts_with("http://") || endpoint.starts_with("https://");
  if (!is_http || endpoint.find_first_of("@?#") != std::string::npos) {
    Fail(ErrorKind::kUsage, "'{}' is not an S3 endpoint; write http(s)://HOST[:PORT]",
         endpoint.substr(endpoint.rfind('@') + 1));
  }
  WithoutCredentials(endpoint);
}

}  // namespace

bool IsRegionName(const std::string& name) { return IsMadeOf(name, "-_"); }

S3Location S3Location::Parse(const std::string& url) {
  S3Location location;
  std::string_view path = std::string_view(url).substr(url.find("://") + 3);
  if (const size_t mark = path.find('?'); mark != std::string_view::npos) {
    ParseQuery(path.substr(mark + 1), location);
    path = path.substr(0, mark);
  }
  const std::vector<std::string_view> parts = Split(path, '/');
  if (path.find('@') < path.find('/') || !IsMadeOf(parts[0], ".-_")) {
    Fail(ErrorKind::kUsage,
         "an s3:// address starts with a bucket's name; keys go in AWS_ACCESS_KEY_ID and "
         "AWS_SECRET_ACCESS_KEY, and a server's address in AWS_ENDPOINT_URL");
  }
  location.bucket = parts[0];
  for (const std::string_view part : std::span(parts).subspan(1)) {
    if (part == "." || part == "..") {
      Fail(ErrorKind::kUsage, "an s3:// address cannot have '{}' in its path; remove it", part);
    }
    if (!part.empty()) location.prefix.append(part).append("/");
  }
  if (!location.endpoint.empty()) CheckEndpoint(location.endpoint);
  return location;
}

S3Access S3Access::Load(const S3Location& location, const StoreVariables& variables) {
  const AwsProfile values = AwsProfile::Read(location.profile, variables);
  S3Access access;
  access.endpoint = FirstOf({location.endpoint, variables["AWS_ENDPOINT_URL_S3"],
                             variables["AWS_ENDPOINT_URL"], values["endpoint_url"]});
  access.endpoint.erase(access.endpoint.find_last_not_of('/') + 1);
  if (!access.endpoint.empty()) CheckEndpoint(access.endpoint);
  access.region = FirstOf({location.region, variables["AWS_REGION"],
                           variables["AWS_DEFAULT_REGION"], values["region"], "us-east-1"});
  if (!IsRegionName(access.region)) {
    Fail("'{}' is not a region; write one like us-east-1", access.region);
  }
  // Path style is the default for a private server, since few have a host name for each bucket. It
  // is also the default for a bucket whose name has a dot, since no certificate covers such a host.
  // OSS refuses it.
  const std::string style = FirstOf({location.style, values["addressing_style"]});
  access.service = ServiceOf(location.service, access.endpoint);
  const bool suits_path =
      !access.endpoint.empty() || location.bucket.find_first_of("._") != std::string::npos;
  access.path_style = style == "path" || (style != "host" && style != "virtual" && suits_path &&
                                          access.service != S3Service::kAliyun);
  return access;
}

std::string S3Access::BucketUrl(const std::string& bucket) const {
  std::string url = endpoint;
  if (url.empty()) {
    url = fmt::format("https://s3.{}.amazonaws.com{}", region,
                      region.starts_with("cn-") ? ".cn" : "");
  }
  return path_style ? url + "/" + bucket : url.insert(url.find("://") + 3, bucket + ".");
}

}  // namespace dsec
