#include "layerstore/backends/s3_config.h"

#include <ini.h>

#include <algorithm>
#include <map>
#include <mutex>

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

constexpr int kMaxIniFileSize = kMiB;

// Sets inih's options to read AWS's files. The options are global variables.
void ConfigureInih() {
  // A session token is far longer than the default limit of 200 bytes a line.
  ini_use_stack = false;
  ini_max_line = ini_initial_alloc = kMaxIniFileSize + 1;
  // The keys that are indented under `s3 =` then count as keys of the section.
  ini_allow_multiline = false;
  // These start a comment only after a blank, so a value may contain them.
  static char comment_prefixes[] = "#;";
  ini_inline_comment_prefixes = comment_prefixes;
}

// Collects the keys of one profile from inih's callbacks.
struct ProfileParser {
  std::vector<std::string_view> lines;
  const std::string& profile;
  size_t next_line = 0;
  bool in_profile = false;
  std::optional<Section> section;

  // Section headers are noted here, because inih cuts their names to 49 bytes, which generated
  // profile names exceed, and does not report a section that has no keys.
  static char* ReadLine(char* buffer, int size, void* context) {
    auto& self = *static_cast<ProfileParser*>(context);
    if (self.next_line == self.lines.size()) return nullptr;
    const std::string_view line = Trim(self.lines[self.next_line++]);
    if (line.starts_with('[')) {
      std::string_view name = Trim(line.substr(1, line.find(']') - 1));
      if (name.starts_with("profile ")) name = Trim(name.substr(name.find(' ')));
      self.in_profile = name == self.profile;
      if (self.in_profile && !self.section) self.section.emplace();
    }
    buffer[line.copy(buffer, size - 1)] = '\0';
    return buffer;
  }

  static int AddKey(void* context, const char* /*section*/, const char* name, const char* text) {
    auto& self = *static_cast<ProfileParser*>(context);
    if (!self.in_profile) return 1;
    std::string key = name;
    for (char& letter : key) letter = static_cast<char>(std::tolower(letter & 0x7F));
    std::string_view value = text;
    if (value.size() > 1 && value.starts_with('"') && value.ends_with('"')) {
      value = value.substr(1, value.size() - 2);
    }
    (*self.section)[key] = value;
    return 1;
  }
};

// Returns nothing if the file has no such profile. Lines that inih cannot parse are skipped, since
// they may belong to the settings of other tools.
std::optional<Section> ReadProfile(const Path& file, const std::string& profile) {
  static std::once_flag configured;
  std::call_once(configured, ConfigureInih);
  const std::string text = ReadTextFile(file, kMaxIniFileSize);
  ProfileParser parser{Split(text, '\n'), profile};
  if (ini_parse_stream(ProfileParser::ReadLine, &parser, ProfileParser::AddKey, &parser) < 0) {
    Fail("there is not enough memory to read {}", file.native());
  }
  return std::move(parser.section);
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
  // Path style is the default for a private server, since few have a host name for each bucket. It
  // is also the default for a bucket whose name has a dot, since no certificate covers such a host.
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
