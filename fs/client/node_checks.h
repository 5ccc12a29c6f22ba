// Whether this machine can mount layers, found out by trying.
#pragma once

#include <string>
#include <vector>

#include "base/fd.h"

namespace dsec {

struct Finding {
  enum class Level { kOk, kWarning, kFailure };
  Level level = Level::kOk;
  std::string subject;  // Such as "erofs" or "store".
  std::string detail;   // What was found.
  std::string remedy;   // What to change, unless all is well.
};

// Checks FUSE, EROFS, overlayfs, the root's filesystem, each store and the cache. Reports what is
// wrong instead of throwing.
std::vector<Finding> CheckNode(const Path& root, const std::vector<std::string>& stores);

}  // namespace dsec
