#pragma once

#include <cstdint>
#include <vector>

#include "layerstore/core/digest.h"
#include "layerstore/format/locations.h"

namespace dsec {

// A regular file's bytes, as chunks that are already in the store. Between them are zeros.
struct FileContent {
  struct Piece {
    uint64_t offset = 0;  // In the file.
    uint32_t size = 0;
    ChunkLocation location;  // Its pack is an index into PackWriter::packs().
    Digest digest;
  };

  uint64_t size = 0;
  std::vector<Piece> pieces;  // In order.
};

}  // namespace dsec
