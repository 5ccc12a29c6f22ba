#include "layerstore/publish/relocate.h"

#include <unordered_set>

#include "base/error.h"
#include "layerstore/format/keys.h"
#include "layerstore/read/content_reader.h"

namespace dsec {

void CopyChunks(const StoredLayer& source, const std::vector<size_t>& indexes, PackWriter& packs,
                const std::function<void(size_t)>& on_chunk) {
  ContentReader reader;
  std::unordered_set<Digest> asked;
  for (const size_t index : indexes) {
    const Chunk& chunk = source.chunks()[index];
    if (packs.Find(chunk.digest) || !asked.insert(chunk.digest).second) continue;
    reader.ReadStored(source, index, [&](std::string_view stored) {
      packs.Add(chunk.digest, chunk.size, stored);
      if (on_chunk) on_chunk(stored.size());
    });
  }
  reader.Finish();
}

std::vector<ChunkPlace> Relocator::Copy(const StoredLayer& layer, const Choice& choice) {
  std::shared_ptr<const Locations> old;
  try {
    old = layer.LocationsIn(log_.store(), /*reload=*/true);
  } catch (const Error& error) {
    if (!error.IsLoss()) throw;
  }
  const std::vector<Chunk>& chunks = layer.chunks();
  std::vector<ChunkPlace> places(chunks.size());
  // A pack that is gone must never be written back, over the locations of a writer who has mended
  // that.
  std::vector<int> must_leave(old ? old->packs.size() : 0);
  ParallelFor(must_leave.size(), kObjectsAtOnce, [&](size_t i) {
    must_leave[i] =
        condemned_.Has(old->packs[i]) || !log_.store().Size(keys::Pack(old->packs[i])) ? 1 : 0;
  });
  std::vector<size_t> moving;
  for (size_t i = 0; i < chunks.size(); ++i) {
    if (old) places[i] = old->PlaceOf(i);
    if (!old || must_leave[old->chunks[i].pack] != 0 || choice(i, places[i].pack))
      moving.push_back(i);
  }
  CopyChunks(layer, moving, packs_);
  for (const size_t i : moving) places[i] = *packs_.Find(chunks[i].digest);
  return places;
}

void Relocator::Move(const StoredLayer& layer, const Choice& choice) {
  const Locations locations = Locations::Of(layer.digest(), Copy(layer, choice));
  packs_.Flush();
  packs_.Keep();
  condemned_.CheckWithin(kLongestBuild);
  log_.store().Put(keys::Locations(layer.digest()), locations.Encode());
}

}  // namespace dsec
