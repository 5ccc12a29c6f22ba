// The content of a regular file in a layer that is being built.
#pragma once

#include <cstdint>
#include <vector>

#include "layerstore/core/digest.h"
#include "layerstore/format/locations.h"

namespace dsec {

// A list of chunks that are already in the store. Gaps between the chunks read as zeros.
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
