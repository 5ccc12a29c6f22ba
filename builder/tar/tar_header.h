// Writes the headers of a PAX tar. libarchive 3.6 cannot do this for us, because it shortens the
// long path of a sparse file and changes the names of some xattrs.
#pragma once

#include <string>
#include <vector>

#include "layerstore/backends/object_store.h"
#include "layerstore/format/attributes.h"

namespace dsec {

constexpr uint64_t kTarBlockSize = 512;

struct TarHeader {
  std::string path;
  Attributes attributes;  // Any file type but a socket.
  bool is_hard_link = false;
  std::string target;  // The target of a hard or symbolic link.
  uint64_t size = 0;
  // The ranges of a regular file that hold data, in order. Each hole must start and end at a block
  // boundary, or at an end of the file.
  std::vector<ByteRange> data;

  // Returns the header as whole blocks. The caller writes the bytes of the `data` ranges after it.
  // A '=' in an xattr name becomes "%3D".
  std::string Encode() const;
};

}  // namespace dsec
