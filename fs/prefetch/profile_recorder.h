// Turns the recorded reads of a job into a trace, and publishes it in the layer's profile.
#pragma once

#include <unordered_set>

#include "fs/client/environment_mount.h"
#include "fs/layer/layer.h"

namespace dsec {

// For `dsec profile`. Adds a trace to the layer's profiles in `store`. The trace has `chunks`,
// which are in the order of their first read, followed by any others from the same command's
// earlier requested trace. `name` must have a digest.
PublishedProfile PublishTrace(Layer& layer, const LayerRef& name, ObjectStore& store,
                              uint64_t command, std::vector<IndexedChunk> chunks);

// What the daemon saw a job read, without being asked.
struct Observation {
  uint64_t command = 0;  // Random, unless `knows_command`.
  bool knows_command = false;
  std::vector<IndexedChunk> chunks;  // In order.
  // The indexes of the chunks that a trace predicted, and that the job did not read.
  std::unordered_set<uint64_t> unread;
  // Whether a trace of another layer predicted the job well, in which case this layer need not
  // offer itself as a lender.
  bool was_lent = false;
};

// If the observation would make the next start faster, adds it to the node's copy of the profile,
// and to the first of the layer's stores that can be written. Otherwise no request is sent.
void LearnTrace(Layer& layer, const Observation& observed);

}  // namespace dsec
