#include "layerstore/backends/s3_config.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "base/units.h"
#include "layerstore/backends/http_client.h"

namespace dsec {
namespace {

using Section = std::map<std::string, std::string>;

bool IsMadeOf(std::string_view text, std::string_view punctuation) {
  return !text.empty() && std::ranges::all_of(text, [&](unsigned char letter) {
    return std::isalnum(letter) != 0 ||
           punctuation.find(static_cast<char>(letter)) != std::string_view::npos;
  });
}

std::string FirstOf(std::initializer_list<std::string> values) {
  const auto* found = std::ranges::find_if_not(values, &std::string::empty);
  return found == values.end() ? "" : *found;
}

Path SharedFile(const StoreVariables& variables, const char* variable, const char* name) {
  return FirstOf({variables[variable], variables["HOME"] + "/.aws/" + name});
}

// Keys that are nested under `s3 =` count as the section's own.
std::optional<Section> ReadProfile(const Path& file, const std::string& profile) {
  std::optional<Section> section;
  bool inside = false;
  const std::string text = DecodeTextFile(ReadFileIfExists(file, kMiB).value_or(""));
  for (std::string_view line : Split(text, '\n')) {
    for (const char* comment : {" #", " ;", "\t#", "\t;"})
      line = line.substr(0, line.find(comment));
    line = Trim(line);
    if (line.starts_with('[') && line.ends_with(']')) {
      std::string_view name = Trim(line.substr(1, line.size() - 2));
      if (name.starts_with("profile ")) name = Trim(name.substr(name.find(' ')));
      inside = name == profile;
      if (inside && !section) section.emplace();
    } else if (const size_t equals = line.find('='); inside && equals != std::string_view::npos) {
      std::string key(Trim(line.substr(0, equals)));
      for (char& letter : key) letter = static_cast<char>(std::tolower(letter & 0x7F));
      std::string_view value = Trim(line.substr(equals + 1));
      if (value.size() > 1 && value.starts_with('"') && value.ends_with('"')) {
        value = value.substr(1, value.size() - 2);
      }
      (*section)[key] = value;
    }
  }
  return section;
}

void ParseQuery(std::string_view query, S3Location& location) {
  const std::map<std::string_view, std::string*> fields = {{"endpoint", &location.endpoint},
                                                           {"profile", &location.profile},
                                                           {"region", &location.region},
                                                           {"style", &location.style}};
  for (const std::string_view pair : Split(query, '&')) {
    const size_t equals = pair.find('=');
    const auto field = fields.find(pair.substr(0, equals));
    if (field == fields.end() || equals == std::string_view::npos) {
      Fail(ErrorKind::kUsage,
           "an s3:// address has no option '{}'; give endpoint=, region=, profile= or style=",
           pair.substr(0, equals));
    }
    *field->second = pair.substr(equals + 1);
  }
  if (!location.style.empty() && location.style != "path" && location.style != "host") {
    Fail(ErrorKind::kUsage, "'{}' is not a style; choose path or host", location.style);
  }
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
  const std::string profile = FirstOf({location.profile, variables["AWS_PROFILE"], "default"});
  const Path credentials_file = SharedFile(variables, "AWS_SHARED_CREDENTIALS_FILE", "credentials");
  const Path config_file = SharedFile(variables, "AWS_CONFIG_FILE", "config");
  const auto credentials = ReadProfile(credentials_file, profile);
  const auto config = ReadProfile(config_file, profile);
  if (!credentials && !config && profile != "default") {
    Fail("there is no profile '{}' in {} or {}; add it, or choose another", profile,
         credentials_file.native(), config_file.native());
  }
  Section values = credentials.value_or(Section());
  const bool has_key = values.contains("aws_access_key_id");
  values.merge(config.value_or(Section()));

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
  // Few private servers have a name for each bucket, and no certificate covers one with a dot.
  const std::string style = FirstOf({location.style, values["addressing_style"]});
  access.path_style = style != "host" && style != "virtual" &&
                      (style == "path" || !access.endpoint.empty() ||
                       location.bucket.find_first_of("._") != std::string::npos);

  if (location.profile.empty() && !variables["AWS_ACCESS_KEY_ID"].empty()) {
    access.access_key = variables["AWS_ACCESS_KEY_ID"];
    access.secret_key = variables["AWS_SECRET_ACCESS_KEY"];
    access.session_token = variables["AWS_SESSION_TOKEN"];
    access.origin = "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY";
  } else {
    access.access_key = values["aws_access_key_id"];
    access.secret_key = values["aws_secret_access_key"];
    access.session_token = values["aws_session_token"];
    access.origin = fmt::format("the profile '{}' of {}", profile,
                                (has_key ? credentials_file : config_file).native());
  }
  if (access.access_key.empty() != access.secret_key.empty()) {
    Fail("only half of a key is in {}; give both its id and its secret", access.origin);
  }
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
