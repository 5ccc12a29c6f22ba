// Making layers and environments visible. The ref is written last, so a writer that is killed
// leaves only garbage.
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
  std::string metadata;    // Plain.
  std::string chunk_list;  // As stored.
  Locations locations;

  std::vector<Chunk> Chunks() const;
};

// Whether the store has all of a layer's objects and packs, none is condemned, and the chunks that
// `scrutiny` picks are right.
bool HasWholeLayer(ChunkChecker& checker, const Digest& layer, const Condemned& condemned,
                   Scrutiny scrutiny = Scrutiny::kUnguarded);

// Writes the layer's objects. From the call of `keep_packs` on, anyone may depend on its packs.
void WriteLayer(ObjectStore& store, const NewLayer& layer, const std::function<void()>& keep_packs);
// Its two steps, for a writer that copies a layer.
void WriteLayerContent(ObjectStore& store, const Digest& layer, std::string_view metadata,
                       std::string_view chunk_list);
void CopyLayerContent(const StoredLayer& source, ObjectStore& store);
void CommitLayer(ObjectStore& store, const Manifest& manifest, const Locations& locations);

// Makes sure that all which `ref` leads to is in the store, and that no collector will remove it if
// a ref or a pin follows at once. An environment's own object is written here.
void SecureTarget(ObjectStore& store, const Ref& ref);
// That, and then WriteRef(). It refuses a layer that needs a chunk which is known to be lost.
void Publish(ObjectStore& store, const Ref& ref, bool force, const std::string& project = "");

// Points `tag` at a layer in the store.
void TagLayer(ObjectStore& store, const LayerRef& tag, const Digest& layer, bool force);

// Stores `environment`, whose layers must be in the store, and points `tag` at it.
Digest PublishEnvironment(ObjectStore& store, const LayerRef& tag, const Environment& environment,
                          bool force);

}  // namespace dsec
