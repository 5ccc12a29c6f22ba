// The rules by which a build excludes entries of its source and changes their owners and times.
#pragma once

#include <optional>
#include <string_view>

#include "builder/sources/exclusions.h"
#include "layerstore/format/attributes.h"

namespace dsec {

struct Owner {
  uint32_t uid = 0;
  uint32_t gid = 0;

  // "UID:GID". Anything else is a usage error.
  static Owner Parse(std::string_view text);
};

struct SourceRules {
  Exclusions exclude;
  std::optional<Owner> owner;
  // Later modification times are clamped to this one, in seconds since 1970.
  std::optional<int64_t> latest_time;
  // If `owner` is not set, files of this user or group are given to root.
  std::optional<Owner> becomes_root;

  Attributes Applied(Attributes attributes) const;
};

}  // namespace dsec
