#pragma once

#include <ctime>
#include <functional>
#include <optional>

#include "base/fd.h"

namespace dsec::agent {

// A file that is on its way in may have a name that starts so, beside the one that it will replace.
constexpr std::string_view kUploadPrefix = ".dsec-upload-";

struct NewFile {
  Path path;
  // Otherwise a link at `path` is itself replaced, and so is a device or a FIFO.
  bool follows_link = true;
  // By default the old file's, or 0644.
  std::optional<uint32_t> mode;
  std::optional<timespec> modified;
};

// Makes the file and its parents, with what `write` puts in a descriptor. The old file stays until
// the new one is whole, and passes its owner, ACL and other xattrs on.
void ReplaceWholeFile(const NewFile& file, const std::function<void(int)>& write);

}  // namespace dsec::agent
