// Publishes layers and environments under their names. The ref is written last, so a writer that is
// killed leaves only garbage behind.
#pragma once

#include <functional>
#include <string>

#include "layerstore/core/environment.h"
#include "layerstore/format/locations.h"
#include "layerstore/format/manifest.h"
#include "layerstore/read/chunk_checker.h"
#include "layerstore/read/refs.h"
#include "layerstore/records/gc_protocol.h"

namespace dsec {

class StoredLayer;

// A layer whose packs are already in the store.
struct NewLayer {
  Manifest manifest;
  Digest digest;
  std::string metadata;    // Uncompressed.
  std::string chunk_list;  // As stored.
  Locations locations;

  std::vector<Chunk> Chunks() const;
};

// Whether the store has all of a layer's objects and packs, none of them is condemned, and the
// chunks that `scrutiny` selects match their digests.
bool HasWholeLayer(ChunkChecker& checker, const Digest& layer, const Condemned& condemned,
                   Scrutiny scrutiny = Scrutiny::kUnguarded);

// Writes the layer's objects. `keep_packs` is called once others may depend on the layer's packs.
void WriteLayer(ObjectStore& store, const NewLayer& layer, const std::function<void()>& keep_packs);
// The two steps of WriteLayer(), for a writer that copies a layer: first the content, then the
// commit.
void WriteLayerContent(ObjectStore& store, const Digest& layer, std::string_view metadata,
                       std::string_view chunk_list);
void CopyLayerContent(const StoredLayer& source, ObjectStore& store);
void CommitLayer(ObjectStore& store, const Manifest& manifest, const Locations& locations);

// Makes sure that everything `ref` refers to is in the store, and that no collector will remove it
// as long as a ref or a pin is written right away. For an environment, this also writes its object.
void SecureTarget(ObjectStore& store, const Ref& ref);
// Calls SecureTarget() and then WriteRef(). Refuses a layer that needs a chunk known to be lost.
void Publish(ObjectStore& store, const Ref& ref, bool force, const std::string& project = "");

// Points `tag` at a layer in the store.
void TagLayer(ObjectStore& store, const LayerRef& tag, const Digest& layer, bool force);

// Stores `environment`, whose layers must be in the store, and points `tag` at it.
Digest PublishEnvironment(ObjectStore& store, const LayerRef& tag, const Environment& environment,
                          bool force);

}  // namespace dsec
