#include "builder/sources/exclusions.h"

#include <fnmatch.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace dsec {
namespace {

constexpr std::string_view kAnyDirectories = "**";

// Removes trailing spaces, except one that is escaped with a backslash.
std::string_view WithoutTrailingBlanks(std::string_view line) {
  line = line.substr(0, line.find_last_not_of("\r\n") + 1);
  const size_t end = line.find_last_not_of(' ') + 1;
  const size_t backslashes = end - (line.substr(0, end).find_last_not_of('\\') + 1);
  return line.substr(0, end + backslashes % 2);
}

// Returns no parts for the root, or for a path that leaves the root. FileTree refuses the latter.
std::vector<std::string> NormalParts(std::string_view path) {
  std::vector<std::string> parts;
  for (const std::string_view part : Split(path, '/')) {
    if (part == "..") {
      if (parts.empty()) return {};
      parts.pop_back();
    } else if (!part.empty() && part != ".") {
      parts.emplace_back(part);
    }
  }
  return parts;
}

}  // namespace

Exclusions::Pattern::Pattern(std::string_view line) : text(WithoutTrailingBlanks(line)) {
  negated = text.starts_with('!');
  only_directories = text.ends_with('/');
  std::string_view body = std::string_view(text).substr(negated ? 1 : 0);
  body = body.substr(0, body.find_last_not_of('/') + 1);
  for (const std::string_view part : Split(body, '/')) {
    const bool only_stars =
        part.size() > 1 && part.find_first_not_of('*') == std::string_view::npos;
    if (!part.empty() && part != ".") parts.emplace_back(only_stars ? kAnyDirectories : part);
  }
  if (std::ranges::count(parts, "..") > 0) parts.clear();
  if (parts.empty()) return;
  // "a/**" matches everything inside a, but not a itself.
  if (parts.back() == kAnyDirectories) parts.emplace_back("*");
  if (body.find('/') == std::string_view::npos) parts.emplace(parts.begin(), kAnyDirectories);
}

// This uses dynamic programming. Unlike backtracking, it stays fast with any number of "**".
std::vector<bool> Exclusions::Pattern::Matches(const std::vector<std::string>& path) const {
  std::vector<bool> matches(path.size() + 1);
  matches[0] = true;
  for (const std::string& part : parts) {
    if (part == kAnyDirectories) {
      std::fill(std::find(matches.begin(), matches.end(), true), matches.end(), true);
      continue;
    }
    for (size_t n = path.size(); n > 0; --n) {
      matches[n] = matches[n - 1] && fnmatch(part.c_str(), path[n - 1].c_str(), 0) == 0;
    }
    matches[0] = false;
  }
  return matches;
}

Exclusions::Exclusions(std::initializer_list<std::string_view> patterns) {
  for (const std::string_view pattern : patterns) Add(pattern);
}

void Exclusions::Add(std::string_view pattern) {
  if (!patterns_.emplace_back(pattern).parts.empty()) return;
  Fail(ErrorKind::kUsage, "'{}' matches no entry; give a name, or a path inside the source",
       pattern);
}

void Exclusions::AddFile(std::string_view bytes) {
  const std::string text = DecodeTextFile(bytes);
  for (const std::string_view line : Split(text, '\n')) {
    if (!Trim(line).empty() && !line.starts_with('#')) patterns_.emplace_back(line);
  }
}

bool Exclusions::Cover(std::string_view path, bool is_directory) const {
  if (patterns_.empty()) return false;
  const std::vector<std::string> parts = NormalParts(path);
  std::vector<bool> covered(parts.size() + 1);  // Element N is for the first N parts of the path.
  for (const Pattern& pattern : patterns_) {
    const std::vector<bool> matches = pattern.Matches(parts);
    for (size_t n = 1; n <= parts.size(); ++n) {
      if (!matches[n] || (pattern.only_directories && n == parts.size() && !is_directory)) continue;
      const auto depth = covered.begin() + static_cast<ptrdiff_t>(n);
      const bool brings_back = covered[n] && std::find(covered.begin(), depth, true) == depth;
      if (!pattern.negated || brings_back) *pattern.has_matched = true;
      covered[n] = !pattern.negated;
    }
  }
  return std::find(covered.begin(), covered.end(), true) != covered.end();
}

std::vector<std::string> Exclusions::Unmatched() const {
  std::vector<std::string> unmatched;
  for (const Pattern& pattern : patterns_) {
    if (!*pattern.has_matched) unmatched.push_back(pattern.text);
  }
  return unmatched;
}

}  // namespace dsec
