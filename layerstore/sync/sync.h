// Copies names, and all the content that they refer to, from the store FROM to the store TO.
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
  bool force = false;  // Replaces a version that has other content in TO.
  Path index_copies;
  // Called often, on any thread, but never concurrently. It may throw to stop the sync.
  std::function<void(const SyncReport& so_far)> on_progress;
};

// A ref is written only once all its content is in TO. A ref without a version becomes a pin. A
// name that is damaged in FROM, or taken in TO, is reported as a failure and the others go on. Any
// other error throws.
SyncReport Sync(ObjectStore& from, ObjectStore& to, const std::vector<Ref>& refs,
                const SyncOptions& options);

}  // namespace dsec
