// The list that says in which pack, and where in it, each chunk of a layer is stored.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "layerstore/core/codec.h"
#include "layerstore/format/pack.h"

namespace dsec {

struct ChunkLocation {
  uint32_t pack = 0;  // An index into Locations::packs.
  uint32_t offset = 0;
  uint32_t stored_size = 0;

  bool operator==(const ChunkLocation&) const = default;
};

// Like ChunkLocation, but names the pack by its id.
struct ChunkPlace {
  PackId pack;
  uint32_t offset = 0;
  uint32_t stored_size = 0;

  bool operator==(const ChunkPlace&) const = default;
};

// Locations are specific to one store, and can be rewritten without changing the layer's digest.
struct Locations {
  static constexpr ObjectType kType{"lo", "list of chunk locations"};

  Digest layer;
  std::vector<PackId> packs;
  std::vector<ChunkLocation> chunks;  // In the order of the chunk list.

  static Locations Of(const Digest& layer, const std::vector<ChunkPlace>& places);
  ChunkPlace PlaceOf(size_t chunk) const {
    return {packs[chunks[chunk].pack], chunks[chunk].offset, chunks[chunk].stored_size};
  }

  std::string Encode() const;
  static Locations Decode(std::string_view object);
};

}  // namespace dsec
