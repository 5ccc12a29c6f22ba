// What a build leaves out of its source, and what it changes on the way in.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "layerstore/attributes.h"

namespace dsec {

// A pattern as in .gitignore, without negation.
class PathPattern {
 public:
  // A pattern that could match nothing is a usage error.
  explicit PathPattern(std::string_view text);

  // Whether it matches the path with these parts, or a directory above it.
  bool Covers(const std::vector<std::string>& path, bool is_directory) const;

 private:
  std::vector<std::string> parts_;
  bool only_directories_ = false;
};

struct Owner {
  uint32_t uid = 0;
  uint32_t gid = 0;

  // "UID:GID". Anything else is a usage error.
  static Owner Parse(std::string_view text);
};

struct SourceRules {
  std::vector<PathPattern> exclude;
  std::optional<Owner> owner;
  // Later times become this one. In seconds since 1970.
  std::optional<int64_t> latest_time;

  // `path` is as the source spells it. Its root is never excluded.
  bool Excludes(std::string_view path, bool is_directory) const;
  Attributes Applied(Attributes attributes) const;
};

}  // namespace dsec
