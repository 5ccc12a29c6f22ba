#include "layerstore/format/chunk_list.h"

#include <algorithm>

#include "base/error.h"
#include "layerstore/core/little_endian.h"

namespace dsec {

std::string EncodePage(std::span<const Chunk> chunks) {
  std::string page;
  page.reserve(chunks.size() * kChunkEntrySize);
  for (const Chunk& chunk : chunks) {
    Append(page, chunk.offset);
    Append(page, chunk.size);
    page += chunk.digest.bytes();
  }
  return page;
}

std::vector<Chunk> DecodePage(std::string_view page, uint64_t start, uint64_t limit) {
  std::vector<Chunk> chunks;
  chunks.reserve(page.size() / kChunkEntrySize);
  bool valid = !page.empty() && page.size() % kChunkEntrySize == 0;
  for (; valid && !page.empty(); page.remove_prefix(kChunkEntrySize)) {
    const Chunk chunk{Load<uint64_t>(&page[0]), Load<uint32_t>(&page[8]), Digest(&page[12])};
    valid = (chunks.empty() ? chunk.offset == start : chunk.offset >= chunks.back().end()) &&
            chunk.size > 0 && chunk.size <= kMaxChunkSize && chunk.offset < limit &&
            chunk.size <= limit - chunk.offset;
    chunks.push_back(chunk);
  }
  if (!valid) Fail(ErrorKind::kDamaged, "a page of the chunk list is malformed");
  return chunks;
}

std::span<const Chunk> Overlapping(std::span<const Chunk> chunks, uint64_t begin, uint64_t end) {
  const auto first = std::ranges::partition_point(
      chunks, [&](const Chunk& chunk) { return chunk.end() <= begin; });
  const auto last = std::partition_point(first, chunks.end(),
                                         [&](const Chunk& chunk) { return chunk.offset < end; });
  return {first, last};
}

}  // namespace dsec
