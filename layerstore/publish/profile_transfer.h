// A trace holds paths and bytes of the layer that it was recorded on. So wherever it goes without
// that layer, it is first rewritten for the layer that it will serve.
#pragma once

#include <optional>

#include "layerstore/format/profile.h"
#include "layerstore/read/profile_store.h"
#include "layerstore/read/stored_layer.h"
#include "layerstore/records/gc_protocol.h"

namespace dsec {

// What a job that left one trace would read of a layer, in that layer's own paths and chunks.
class FittedTrace {
 public:
  // `layer` must outlive it.
  FittedTrace(const Trace& trace, const StoredLayer& layer);

  // The most that its pack takes. Changed files may be larger than they were.
  static uint64_t MostBytes(const Trace& original);

  // It has no reads if the two have nothing in common.
  const Trace& trace() const { return trace_; }
  uint64_t bytes() const { return bytes_; }

  // Gives it a pack in `store`. Returns how much that wrote, since layers with the same chunks
  // share one.
  uint64_t WritePack(ObjectStore& store, const Condemned& condemned);

 private:
  const StoredLayer& layer_;
  Trace trace_;
  std::vector<size_t> chunks_;  // For each read, its index in the layer.
  uint64_t bytes_ = 0;
};

// Fits to `layer` each trace of which `must_fit` says so, and drops those that then have no use.
Profile FitProfile(ObjectStore& store, const LayerRef& layer, Profile profile,
                   const std::function<bool(const Trace&)>& must_fit);

// AddToProfile() for traces that may be those of other layers.
void LendProfile(ObjectStore& store, const LayerRef& layer, Profile profile);

}  // namespace dsec
