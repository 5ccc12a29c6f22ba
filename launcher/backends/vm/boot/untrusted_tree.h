#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/fd.h"

namespace dsec {

// Reads a directory as if it were the root: no link leads out of it, and no device or pipe in it
// is opened. The descriptor must outlive this.
class UntrustedTree {
 public:
  explicit UntrustedTree(int root) : root_(root) {}

  // These three find nothing in what is absent, and fail on what is of another type.
  Fd OpenFile(const Path& path) const;
  std::optional<std::string> Read(const Path& path, size_t limit) const;
  std::vector<std::string> List(const Path& directory, size_t most_names) const;

 private:
  Fd Find(const Path& path, mode_t type) const;

  int root_;
};

}  // namespace dsec
