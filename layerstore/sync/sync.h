// Copying names, and all that they lead to, from one store to another.
#pragma once

#include "layerstore/sync/layer_copy.h"
#include "layerstore/sync/selection.h"

namespace dsec {

struct SyncReport {
  std::vector<LayerRef> published;
  size_t unchanged = 0;  // Names that TO had already.
  std::vector<SyncFailure> failures;
  SyncTotals totals;
};

struct SyncOptions {
  bool dry_run = false;
  bool force = false;  // Moves a version that has other content in TO.
  Path index_copies;
  // Called often, on any thread, one at a time. It may throw to stop.
  std::function<void(const SyncReport& so_far)> on_progress;
};

// A ref is written only when all that it leads to is in TO. One that has no version becomes a pin.
// A name that is damaged in FROM or taken in TO fails alone, and anything else throws.
SyncReport Sync(ObjectStore& from, ObjectStore& to, const std::vector<Ref>& refs,
                const SyncOptions& options);

}  // namespace dsec
