// Reads a layer's objects from one store. Each function verifies what it returns, and throws
// kDamaged if the check fails.
#pragma once

#include <string>
#include <vector>

#include "layerstore/backends/object_store.h"
#include "layerstore/format/locations.h"
#include "layerstore/format/manifest.h"
#include "layerstore/read/chunk_checker.h"

namespace dsec {

// Returns the object that hashes to `digest`, which is a layer's manifest or an environment.
std::string ReadManifestObject(ObjectStore& store, const Digest& digest,
                               const ReadOptions& options = {});
Manifest ReadManifest(ObjectStore& store, const Digest& layer, const ReadOptions& options = {});

// Passes the decompressed metadata to `sink` as it arrives, and returns its hash without verifying
// it. The metadata can thus load in parallel with the manifest. Nothing may use it until
// CheckMetadata() has passed.
Digest StreamMetadata(ObjectStore& store, const Digest& layer, const ReadOptions& options,
                      const ByteSink& sink);
void CheckMetadata(const Manifest& manifest, const Digest& actual);
std::string CompressMetadata(std::string_view metadata);

// Reads the whole chunk list. The daemon reads single pages instead.
std::vector<Chunk> ReadChunkList(ObjectStore& store, const Digest& layer, const Manifest& manifest,
                                 const ReadOptions& options = {});

Locations ReadLocations(ObjectStore& store, const Digest& layer, ReadOptions options = {});
void CheckLocations(const Manifest& manifest, const Locations& locations);

// Returns a claim for each of the layer's chunks, at the place that `locations` gives.
std::vector<ChunkClaim> ReadClaims(ObjectStore& store, const Digest& layer,
                                   const Locations& locations);

// Returns the layers that a snapshot was made on, leaving out those that are not in this store.
std::vector<LayerRef> BasesIn(ObjectStore& store, const Manifest& manifest);

// Reads only the end of the pack, where its index is.
PackIndex ReadPackIndex(ObjectStore& store, const PackId& pack);

}  // namespace dsec
