#include "layerstore/backends/aws_profile.h"

#include <ini.h>
#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <mutex>

#include "base/error.h"
#include "base/fd.h"
#include "base/text.h"
#include "base/units.h"

namespace dsec {
namespace {

using Section = std::map<std::string, std::string>;

// A service has no HOME.
std::string HomeOfUser() {
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 4 * kKiB> buffer{};
  getpwuid_r(geteuid(), &entry, buffer.data(), buffer.size(), &found);
  return found != nullptr ? found->pw_dir : "";
}

Path SharedFile(const StoreVariables& variables, const char* variable, const char* name) {
  if (!variables[variable].empty()) return variables[variable];
  return (variables["HOME"].empty() ? HomeOfUser() : variables["HOME"]) + "/.aws/" + name;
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

}  // namespace

AwsProfile AwsProfile::Read(const std::string& name, const StoreVariables& variables) {
  AwsProfile profile{FirstOf({name, variables["AWS_PROFILE"], "default"})};
  const Path credentials_file = SharedFile(variables, "AWS_SHARED_CREDENTIALS_FILE", "credentials");
  const Path config_file = SharedFile(variables, "AWS_CONFIG_FILE", "config");
  const auto credentials = ReadProfile(credentials_file, profile.name);
  const auto config = ReadProfile(config_file, profile.name);
  if (!credentials && !config && profile.name != "default") {
    Fail("there is no profile '{}' in {} or {}; add it, or choose another", profile.name,
         credentials_file.native(), config_file.native());
  }
  profile.values = credentials.value_or(Section());
  const bool is_in_config = config && !profile.values.contains("aws_access_key_id");
  profile.origin = fmt::format("the profile '{}' of {}", profile.name,
                               (is_in_config ? config_file : credentials_file).native());
  profile.values.merge(config.value_or(Section()));
  return profile;
}

std::string AwsProfile::operator[](const std::string& key) const {
  const auto found = values.find(key);
  return found == values.end() ? "" : found->second;
}

std::string FirstOf(std::initializer_list<std::string> values) {
  const auto* found = std::ranges::find_if_not(values, &std::string::empty);
  return found == values.end() ? "" : *found;
}

}  // namespace dsec
