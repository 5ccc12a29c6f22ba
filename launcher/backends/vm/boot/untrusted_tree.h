// Safe reading of a directory tree that a user supplied.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/fd.h"

namespace dsec {

// Resolves paths as if the directory were the root, so no link leads out of it. Devices and pipes
// are never opened. The descriptor must outlive this object.
class UntrustedTree {
 public:
  explicit UntrustedTree(int root) : root_(root) {}

  // These three return an empty result if the path is absent, and throw if it is of the wrong type.
  Fd OpenFile(const Path& path) const;
  std::optional<std::string> Read(const Path& path, size_t limit) const;
  std::vector<std::string> List(const Path& directory, size_t max_names) const;

 private:
  Fd Find(const Path& path, mode_t type) const;

  int root_;
};

}  // namespace dsec
