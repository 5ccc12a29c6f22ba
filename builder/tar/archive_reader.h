// Reads an archive that will become a layer. A layer must match its source exactly, so this reader
// treats libarchive's warnings as damage too, and throws kDamaged.
#pragma once

#include "base/archive/archive_input.h"

namespace dsec {

class ArchiveReader : public ArchiveInput {
 public:
  // `configure` enables libarchive's formats and filters on the handle.
  ArchiveReader(ByteStream input, void (*configure)(archive*));
};

}  // namespace dsec
