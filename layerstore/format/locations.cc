#include "layerstore/format/locations.h"

#include "layerstore/format/chunk_list.h"

namespace dsec {

Locations Locations::Of(const Digest& layer, const std::vector<ChunkPlace>& places) {
  Locations locations{layer};
  std::map<PackId, uint32_t> indexes;
  for (const auto& [pack, offset, stored_size] : places) {
    const auto [entry, is_new] = indexes.try_emplace(pack, indexes.size());
    if (is_new) locations.packs.push_back(pack);
    locations.chunks.push_back({entry->second, offset, stored_size});
  }
  return locations;
}

// Most chunks directly follow the previous one in its pack, and then only their size is written.
// That averages under three bytes a chunk, which is why this object needs no pages.
std::string Locations::Encode() const {
  Encoder encoder;
  encoder(layer, packs, chunks.size());
  ChunkLocation next;
  for (const ChunkLocation& chunk : chunks) {
    const bool jumps = chunk.pack != next.pack || chunk.offset != next.offset;
    encoder(chunk.stored_size * 2 + (jumps ? 1 : 0));
    if (jumps) encoder(chunk.pack, chunk.offset);
    next = {chunk.pack, chunk.offset + chunk.stored_size};
  }
  return Seal(kType, encoder.Take());
}

Locations Locations::Decode(std::string_view object) {
  Locations locations;
  Decoder decoder(Unseal(kType, object), kType.name);
  uint64_t count = 0;
  decoder(locations.layer, locations.packs, count);
  decoder.Require(count <= object.size());
  locations.chunks.reserve(count);
  for (ChunkLocation chunk; count > 0; --count, chunk.offset += chunk.stored_size) {
    uint32_t size_and_jump = 0;
    decoder(size_and_jump);
    if (size_and_jump % 2 != 0) decoder(chunk.pack, chunk.offset);
    chunk.stored_size = size_and_jump / 2;
    decoder.Require(chunk.pack < locations.packs.size() && chunk.stored_size > 0 &&
                    chunk.stored_size <= kMaxChunkSize &&
                    chunk.offset <= UINT32_MAX - chunk.stored_size);
    locations.chunks.push_back(chunk);
  }
  decoder.ExpectEnd();
  return locations;
}

}  // namespace dsec
