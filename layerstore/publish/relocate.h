// Moving a layer's chunks to new packs, which changes no digest.
#pragma once

#include <functional>
#include <vector>

#include "layerstore/publish/pack_writer.h"
#include "layerstore/read/stored_layer.h"
#include "layerstore/records/gc_protocol.h"

namespace dsec {

// Adds those of `source`'s chunks to `packs`, each checked against its digest. `on_chunk` hears of
// its stored size, and may throw.
void CopyChunks(const StoredLayer& source, const std::vector<size_t>& indexes, PackWriter& packs,
                const std::function<void(size_t)>& on_chunk = nullptr);

// Rewrites the locations of layers in one store. A chunk that several of them share is copied once.
class Relocator {
 public:
  // Picks the chunks to move. Those in condemned or missing packs always do, and all do if the
  // store has lost the layer's locations.
  using Choice = std::function<bool(size_t index, const PackId& pack)>;

  explicit Relocator(ObjectStore& store) : log_(store), condemned_(store) {}

  // Chunks are read from the stores of `layer`. Calling Prepare() for many layers first puts their
  // chunks in few packs.
  void Prepare(const StoredLayer& layer, const Choice& choice) { Copy(layer, choice); }
  void Move(const StoredLayer& layer, const Choice& choice);

  uint64_t written_bytes() const { return packs_.written_bytes(); }

 private:
  std::vector<ChunkPlace> Copy(const StoredLayer& layer, const Choice& choice);

  IndexLog log_;
  const Condemned condemned_;
  PackWriter packs_{log_};
};

}  // namespace dsec
