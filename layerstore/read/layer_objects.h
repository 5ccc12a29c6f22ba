// Reading a layer's objects from one store. Each function checks what it returns, and throws
// kDamaged if it is wrong.
#pragma once

#include <string>
#include <vector>

#include "layerstore/backends/object_store.h"
#include "layerstore/format/locations.h"
#include "layerstore/format/manifest.h"
#include "layerstore/read/chunk_checker.h"

namespace dsec {

// The bytes that hash to `digest`: a layer's manifest or an environment.
std::string ReadManifestObject(ObjectStore& store, const Digest& digest,
                               const ReadOptions& options = {});
Manifest ReadManifest(ObjectStore& store, const Digest& layer, const ReadOptions& options = {});

// Passes the plain metadata to `sink` as it arrives, and returns its hash. That lets it load
// beside the manifest; nothing may use it before CheckMetadata() has passed.
Digest StreamMetadata(ObjectStore& store, const Digest& layer, const ReadOptions& options,
                      const ByteSink& sink);
void CheckMetadata(const Manifest& manifest, const Digest& actual);
std::string CompressMetadata(std::string_view metadata);

// The whole list. Nodes read single pages instead.
std::vector<Chunk> ReadChunkList(ObjectStore& store, const Digest& layer, const Manifest& manifest,
                                 const ReadOptions& options = {});

Locations ReadLocations(ObjectStore& store, const Digest& layer, ReadOptions options = {});
void CheckLocations(const Manifest& manifest, const Locations& locations);

// The layer's chunks, each at its place in `locations`.
std::vector<ChunkClaim> ReadClaims(ObjectStore& store, const Digest& layer,
                                   const Locations& locations);

// Those of the layers that a snapshot was made on which this store has. Others may lie elsewhere.
std::vector<LayerRef> BasesIn(ObjectStore& store, const Manifest& manifest);

// Reads the pack's end alone.
PackIndex ReadPackIndex(ObjectStore& store, const PackId& pack);

}  // namespace dsec
