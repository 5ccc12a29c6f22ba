#include "builder/source_rules.h"

#include <fnmatch.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "base/units.h"

namespace dsec {
namespace {

constexpr std::string_view kAnyDirectories = "**";

}  // namespace

PathPattern::PathPattern(std::string_view text) : only_directories_(text.ends_with('/')) {
  const std::string_view body = text.substr(0, text.find_last_not_of('/') + 1);
  for (const std::string_view part : Split(body, '/')) {
    if (!part.empty() && part != ".") parts_.emplace_back(part);
  }
  if (parts_.empty() || std::ranges::count(parts_, "..") > 0) {
    Fail(ErrorKind::kUsage, "'{}' matches no entry; give a name, or a path inside the source",
         text);
  }
  // "a/**" is all that is in a, and not a itself.
  if (parts_.back() == kAnyDirectories) parts_.emplace_back("*");
  if (body.find('/') == std::string_view::npos) parts_.emplace(parts_.begin(), kAnyDirectories);
}

bool PathPattern::Covers(const std::vector<std::string>& path, bool is_directory) const {
  // Whether the pattern so far matches the first N parts of the path. Unlike backtracking, this
  // stays quick with any number of "**".
  std::vector<bool> matches(path.size() + 1);
  matches[0] = true;
  for (const std::string& part : parts_) {
    if (part == kAnyDirectories) {
      std::fill(std::find(matches.begin(), matches.end(), true), matches.end(), true);
      continue;
    }
    for (size_t n = path.size(); n > 0; --n) {
      matches[n] = matches[n - 1] && fnmatch(part.c_str(), path[n - 1].c_str(), 0) == 0;
    }
    matches[0] = false;
  }
  if (only_directories_ && !is_directory) matches.pop_back();
  return std::find(matches.begin(), matches.end(), true) != matches.end();
}

Owner Owner::Parse(std::string_view text) {
  const std::vector<std::string_view> ids = Split(text, ':');
  if (ids.size() != 2) Fail(ErrorKind::kUsage, "'{}' is not UID:GID, such as 1000:1000", text);
  // The last value means "no change" to chown().
  const auto parse = [](std::string_view id) {
    return static_cast<uint32_t>(ParseCount(id, 0, UINT32_MAX - 1));
  };
  return {parse(ids[0]), parse(ids[1])};
}

bool SourceRules::Excludes(std::string_view path, bool is_directory) const {
  if (exclude.empty()) return false;
  std::vector<std::string> parts;
  for (const std::string_view part : Split(path, '/')) {
    if (part == "..") {
      if (parts.empty()) return false;  // The tree refuses it.
      parts.pop_back();
    } else if (!part.empty() && part != ".") {
      parts.emplace_back(part);
    }
  }
  return std::ranges::any_of(
      exclude, [&](const PathPattern& pattern) { return pattern.Covers(parts, is_directory); });
}

Attributes SourceRules::Applied(Attributes attributes) const {
  if (owner) {
    attributes.uid = owner->uid;
    attributes.gid = owner->gid;
  }
  if (latest_time && attributes.mtime >= *latest_time) {
    attributes.mtime = *latest_time;
    attributes.mtime_nanoseconds = 0;
  }
  return attributes;
}

}  // namespace dsec
