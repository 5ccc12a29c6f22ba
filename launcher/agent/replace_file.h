// Writes a file so that an interrupted upload leaves the old one intact.
#pragma once

#include <ctime>
#include <functional>
#include <optional>

#include "base/fd.h"

namespace dsec::agent {

// The name of an upload's temporary file starts with this. It is in the same directory as the file
// that it will replace.
constexpr std::string_view kUploadPrefix = ".dsec-upload-";

struct NewFile {
  Path path;
  // If false, a link, a device or a FIFO at `path` is itself replaced.
  bool follows_link = true;
  // Defaults to the old file's mode, or to 0644 for a new file.
  std::optional<uint32_t> mode;
  std::optional<timespec> modified;
};

// Creates the file and its parent directories. `write` writes the content to the given descriptor.
// An old file stays until the new one is complete, and the new one keeps its owner, ACL and other
// xattrs.
void ReplaceWholeFile(const NewFile& file, const std::function<void(int)>& write);

}  // namespace dsec::agent
