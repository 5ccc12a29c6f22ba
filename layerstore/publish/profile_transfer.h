// Moves profiles from one layer to another. A trace holds paths of the layer that it was
// recorded on. Before it is stored anywhere without that layer, it is therefore rewritten for the
// layer that will use it.
#pragma once

#include <optional>

#include "layerstore/format/profile.h"
#include "layerstore/read/profile_store.h"
#include "layerstore/read/stored_layer.h"
#include "layerstore/records/gc_protocol.h"

namespace dsec {

// A trace rewritten for another layer: what the same job would read, in that layer's paths and
// chunks.
class FittedTrace {
 public:
  // `layer` must outlive this object.
  FittedTrace(const Trace& trace, const StoredLayer& layer);

  // The trace has no pack. It has no reads if the original and the layer have nothing in common.
  const Trace& trace() const { return trace_; }
  // Whether a pack would replace so many requests that it is worth a second copy of the chunks.
  bool GainsFromPack() const;
  // Writes a pack for the trace to `store`, unless a layer with the same chunks has already done
  // so. Returns the trace with that pack.
  Trace WritePack(ObjectStore& store, const Condemned& condemned) const;

 private:
  const StoredLayer& layer_;
  Trace trace_;
  std::vector<size_t> chunks_;  // For each read, its index in the layer.
  uint64_t bytes_ = 0;
};

// Fits to `layer` each trace for which `must_fit` is true, and drops traces that end up empty.
Profile FitProfile(ObjectStore& store, const LayerRef& layer, Profile profile,
                   const std::function<bool(const Trace&)>& must_fit);

// Like AddToProfile(), but first fits the traces that were recorded on other layers.
void LendProfile(ObjectStore& store, const LayerRef& layer, Profile profile);

}  // namespace dsec
