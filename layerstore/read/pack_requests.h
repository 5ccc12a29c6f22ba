// Joins reads of neighbouring chunks into larger range requests.
#pragma once

#include <vector>

#include "layerstore/backends/object_store.h"
#include "layerstore/format/locations.h"

namespace dsec {

struct JoinLimits {
  uint64_t largest_gap = 0;  // How many unwanted bytes a request may read to reach the next range.
  uint64_t largest_request = 0;
};

// Extends `request` to cover `next`, a range of the same object, if the limits allow that. Returns
// whether it did. `next` may overlap `request`, but is not joined if it starts earlier.
bool TryJoinRange(ByteRange& request, const ByteRange& next, const JoinLimits& limits);

struct PackRequest {
  uint32_t pack = 0;
  ByteRange range;
  std::vector<size_t> members;  // Indexes into the `wanted` list of PlanPackRequests().

  // Returns the stored bytes of `member` within `answer`. The result is shorter if the answer was
  // truncated.
  std::string_view Cut(std::string_view answer, const ChunkLocation& member) const;
};

// Plans a small number of moderately sized requests that together cover all `wanted` chunks.
std::vector<PackRequest> PlanPackRequests(const std::vector<ChunkLocation>& wanted);

}  // namespace dsec
