// Files that come from a sandbox, which chose their names, links and modes.
#pragma once

#include <functional>
#include <string>

#include "base/fd.h"

namespace dsec {

// Has `fill` write a new file, which then replaces `name`. If it throws, the old one stays.
void PlaceFile(int directory, const std::string& name, mode_t mode,
               const std::function<void(int file)>& fill);

// A directory that nothing can get out of. No link beneath it is followed, whoever made it, and
// no existing file is written to. A path that is absolute or has ".." is an error.
class Destination {
 public:
  // Makes it if it is missing.
  explicit Destination(const Path& path);

  // Modes lose their special bits and the umask, and the owner keeps access.
  void AddDirectory(std::string_view path, mode_t mode);
  void AddFile(std::string_view path, mode_t mode, const std::function<void(int file)>& fill);
  // These return false, and make nothing, for a link that could lead out.
  bool AddSymlink(std::string_view path, const std::string& target);
  bool AddHardLink(std::string_view path, std::string_view target);

 private:
  struct Place {
    Fd parent;
    std::string name;  // "." for the destination itself.
    size_t depth = 0;  // How far `parent` is below the destination.
  };
  Place Find(std::string_view path) const;

  Fd root_;
};

}  // namespace dsec
