#include "builder/sources/source_rules.h"

#include "base/error.h"
#include "base/text.h"
#include "base/units.h"

namespace dsec {

Owner Owner::Parse(std::string_view text) {
  const std::vector<std::string_view> ids = Split(text, ':');
  if (ids.size() != 2) Fail(ErrorKind::kUsage, "'{}' is not UID:GID, such as 1000:1000", text);
  // UINT32_MAX is excluded because chown() takes it to mean "no change".
  const auto parse = [](std::string_view id) {
    return static_cast<uint32_t>(ParseCount(id, 0, UINT32_MAX - 1));
  };
  return {parse(ids[0]), parse(ids[1])};
}

Attributes SourceRules::Applied(Attributes attributes) const {
  if (owner) {
    attributes.uid = owner->uid;
    attributes.gid = owner->gid;
  } else if (becomes_root) {
    if (attributes.uid == becomes_root->uid) attributes.uid = 0;
    if (attributes.gid == becomes_root->gid) attributes.gid = 0;
  }
  if (latest_time && attributes.mtime >= *latest_time) {
    attributes.mtime = *latest_time;
    attributes.mtime_nanoseconds = 0;
  }
  return attributes;
}

}  // namespace dsec
