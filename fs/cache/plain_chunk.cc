#include "fs/cache/plain_chunk.h"

#include "layerstore/format/chunk_codec.h"
#include "layerstore/format/sha256.h"

namespace dsec {
namespace {

ChunkPtr IfItMatches(PlainChunk chunk, const std::optional<Digest>& digest) {
  if (digest && Sha256(chunk.bytes) != *digest) return nullptr;
  return std::make_shared<PlainChunk>(std::move(chunk));
}

}  // namespace

ChunkPtr Unpack(std::string_view stored, uint32_t size, const std::optional<Digest>& digest) {
  const std::shared_ptr<char[]> plain = std::make_unique_for_overwrite<char[]>(size);
  if (!ExpandChunk(stored, {plain.get(), size})) return nullptr;
  return IfItMatches({{plain.get(), size}, static_cast<uint32_t>(stored.size()), plain}, digest);
}

ChunkPtr Unpack(const StoredPtr& stored, uint32_t size, const std::optional<Digest>& digest) {
  if (stored->size() != size) return Unpack(*stored, size, digest);
  return IfItMatches({*stored, size, stored}, digest);
}

}  // namespace dsec
