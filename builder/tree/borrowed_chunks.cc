#include "builder/tree/borrowed_chunks.h"

#include <unordered_set>

#include "layerstore/format/keys.h"
#include "layerstore/publish/relocate.h"

namespace dsec {

void CopyMissingLowerChunks(NewLayer& layer, const StoredTree& lower,
                            const std::set<PackId>& borrowed, ChunkChecker& checker,
                            PackWriter& packs) {
  if (borrowed.empty()) return;
  std::set<PackId> usable = borrowed;
  std::erase_if(usable, [&](const PackId& pack) {
    return checker.IsDamaged(pack) || !checker.store().Size(keys::Pack(pack));
  });
  const std::vector<ChunkClaim> chunks = ClaimsOf(layer.Chunks(), layer.locations);
  std::unordered_set<Digest> lacking;
  std::vector<ChunkClaim> shared;
  for (const ChunkClaim& chunk : chunks) {
    if (usable.contains(chunk.place.pack)) {
      shared.push_back(chunk);
    } else if (borrowed.contains(chunk.place.pack)) {
      lacking.insert(chunk.digest);
    }
  }
  for (const size_t i : checker.FindFalse(shared, Scrutiny::kUnguarded))
    lacking.insert(shared[i].digest);
  if (lacking.empty()) return;

  for (size_t number = 0; number < lower.layer_count(); ++number) {
    const StoredLayer& source = lower.layer(number);
    std::vector<size_t> indexes;
    for (size_t i = 0; i < source.chunks().size(); ++i) {
      if (lacking.contains(source.chunks()[i].digest)) indexes.push_back(i);
    }
    CopyChunks(source, indexes, packs);
  }
  packs.Flush();
  std::vector<ChunkPlace> places;
  places.reserve(chunks.size());
  for (const ChunkClaim& chunk : chunks) {
    places.push_back(lacking.contains(chunk.digest) ? packs.Find(chunk.digest).value()
                                                    : chunk.place);
  }
  layer.locations = Locations::Of(layer.digest, places);
}

}  // namespace dsec
