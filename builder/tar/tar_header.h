// The headers of a PAX tar. libarchive 3.6 cannot write them for us: it puts a sparse file with a
// long path at a shortened one, and changes the names of some xattrs.
#pragma once

#include <string>
#include <vector>

#include "layerstore/backends/object_store.h"
#include "layerstore/format/attributes.h"

namespace dsec {

constexpr uint64_t kTarBlockSize = 512;

struct TarHeader {
  std::string path;
  Attributes attributes;  // Of anything but a socket.
  bool is_hard_link = false;
  std::string target;  // Of a link of either kind.
  uint64_t size = 0;
  // Where a regular file has data, in order. A hole starts and ends at a block, or with the file.
  std::vector<ByteRange> data;

  // Whole blocks, which the bytes of `data` must follow. A '=' in an xattr's name becomes "%3D".
  std::string Encode() const;
};

}  // namespace dsec
