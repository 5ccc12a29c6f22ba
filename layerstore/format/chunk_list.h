// A layer's chunk list, which says where each chunk lies on the layer's data device. Gaps between
// chunks read as zeros.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "layerstore/core/codec.h"
#include "layerstore/core/digest.h"

namespace dsec {

// Well above what the chunker cuts, so that a later recipe needs no new format.
constexpr uint32_t kMaxChunkSize = 4 << 20;

struct Chunk {
  uint64_t offset = 0;  // On the device.
  uint32_t size = 0;    // Uncompressed.
  Digest digest;        // Of the plain bytes.

  uint64_t end() const { return offset + size; }
  bool operator==(const Chunk&) const = default;
};

// The list is stored as one header followed by pages, each of which can be loaded separately.
constexpr ObjectType kChunkListType{"cl", "chunk list"};
constexpr size_t kChunkEntrySize = 8 + 4 + Digest::kSize;
// A page is 44 KiB, and covers some tens of MiB of the device.
constexpr size_t kChunksPerPage = 1024;

std::string EncodePage(std::span<const Chunk> chunks);
// Throws kDamaged unless the chunks are in order, do not overlap, begin exactly at `start`, and end
// by `limit`.
std::vector<Chunk> DecodePage(std::string_view page, uint64_t start, uint64_t limit);

// The part of `chunks`, which are in order, that overlaps [begin, end).
std::span<const Chunk> Overlapping(std::span<const Chunk> chunks, uint64_t begin, uint64_t end);

}  // namespace dsec
