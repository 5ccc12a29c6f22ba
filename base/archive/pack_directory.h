// Writes the contents of a directory as a tar.
#pragma once

#include <functional>
#include <string_view>

#include "base/fd.h"

struct archive_entry;

namespace dsec {

struct PackOptions {
  // Also packs the directory's own entry, xattrs, ACLs, holes and exact times, in PAX format.
  // Otherwise the tar is in GNU format. Both formats allow names of any bytes and any length.
  bool keep_all_metadata = false;
  bool enter_mounts = false;
  // Fails if a file shrinks while it is read. Otherwise the file is padded with zeros.
  bool refuse_shrinking_files = false;
  // Called for each entry, whose path is relative to the directory. It may change the entry, and
  // returns whether to pack it.
  std::function<bool(archive_entry* entry)> filter;
};

// Passes the tar to `write` in pieces. Links below `directory` are packed as links, and sockets are
// left out. If this throws, the tar gets no end marker, so that it does not look complete.
void PackDirectory(const Path& directory, const PackOptions& options,
                   const std::function<void(std::string_view bytes)>& write);

}  // namespace dsec
