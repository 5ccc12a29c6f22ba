// A chunk's bytes, decompressed and verified.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "layerstore/core/digest.h"

namespace dsec {

struct PlainChunk {
  std::string_view bytes;
  uint32_t stored_size = 0;
  std::shared_ptr<const void> owner;  // Keeps `bytes` alive.
};

using ChunkPtr = std::shared_ptr<const PlainChunk>;
using StoredPtr = std::shared_ptr<const std::string>;

// Both return null unless `stored` is a chunk of `size` bytes that matches `digest`. Leave out the
// digest only if these very bytes have been verified before. The second function shares the bytes
// of a chunk that is not compressed, instead of copying them.
ChunkPtr Unpack(std::string_view stored, uint32_t size, const std::optional<Digest>& digest);
ChunkPtr Unpack(const StoredPtr& stored, uint32_t size, const std::optional<Digest>& digest);

}  // namespace dsec
