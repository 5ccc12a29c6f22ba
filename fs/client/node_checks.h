// Checks whether this machine can mount layers, by trying each thing that a mount needs.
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
  std::string remedy;   // What the user should change. Empty if the check passed.
};

// Checks FUSE, EROFS, overlayfs, the root's filesystem, each store and the cache. Problems are
// returned as findings, and are not thrown.
std::vector<Finding> CheckNode(const Path& root, const std::vector<std::string>& stores);

}  // namespace dsec
