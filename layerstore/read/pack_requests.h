#pragma once

#include <vector>

#include "layerstore/backends/object_store.h"
#include "layerstore/format/locations.h"

namespace dsec {

struct PackRequest {
  uint32_t pack = 0;
  ByteRange range;
  std::vector<size_t> members;  // Indexes into what was wanted.

  // A member's stored bytes within the `answer`: fewer, if that was cut short.
  std::string_view Cut(std::string_view answer, const ChunkLocation& member) const;
};

// Few reads of moderate size that bring all that is `wanted`.
std::vector<PackRequest> PlanPackRequests(const std::vector<ChunkLocation>& wanted);

}  // namespace dsec
