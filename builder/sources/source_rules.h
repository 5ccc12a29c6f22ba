// What a build leaves out of its source, and what it changes on the way in.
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
  // Later times become this one. In seconds since 1970.
  std::optional<int64_t> latest_time;
  // Without `owner`, what this user or group owns becomes root's.
  std::optional<Owner> becomes_root;

  Attributes Applied(Attributes attributes) const;
};

}  // namespace dsec
