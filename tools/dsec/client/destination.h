// Writes files from a sandbox to the user's machine. The sandbox chose their names, links and
// modes, so none of these is trusted.
#pragma once

#include <functional>
#include <string>

#include "base/fd.h"

namespace dsec {

// Calls `fill` to write a new file, which then replaces `name`. If `fill` throws, the old file
// stays.
void PlaceFile(int directory, const std::string& name, mode_t mode,
               const std::function<void(int file)>& fill);

// A directory that confines what is added to it. No link beneath it is followed, whoever made the
// link, and existing files are replaced rather than written to. A path that is absolute or contains
// ".." is an error.
class Destination {
 public:
  // Creates the directory if it is missing.
  explicit Destination(const Path& path);

  // The setuid, setgid and sticky bits are dropped from `mode`, the umask applies, and the owner
  // always keeps access.
  void AddDirectory(std::string_view path, mode_t mode);
  void AddFile(std::string_view path, mode_t mode, const std::function<void(int file)>& fill);
  // These return false, and create nothing, if the link could lead out of the destination.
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
