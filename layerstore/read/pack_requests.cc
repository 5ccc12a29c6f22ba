#include "layerstore/read/pack_requests.h"

#include <algorithm>
#include <numeric>

namespace dsec {
namespace {

// Reading across a gap of this size costs less than another request.
constexpr JoinLimits kPackRequestLimits{.largest_gap = 64 * kKiB, .largest_request = 2 * kMiB};

}  // namespace

bool TryJoinRange(ByteRange& request, const ByteRange& next, const JoinLimits& limits) {
  if (next.offset < request.offset) return false;
  const uint64_t start = next.offset - request.offset;
  if (start > request.size + limits.largest_gap) return false;
  if (start + next.size > limits.largest_request) return false;
  request.size = std::max(request.size, start + next.size);
  return true;
}

std::string_view PackRequest::Cut(std::string_view answer, const ChunkLocation& member) const {
  return answer.substr(std::min<uint64_t>(member.offset - range.offset, answer.size()),
                       member.stored_size);
}

std::vector<PackRequest> PlanPackRequests(const std::vector<ChunkLocation>& wanted) {
  std::vector<size_t> order(wanted.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {},
                    [&](size_t i) { return std::pair(wanted[i].pack, wanted[i].offset); });
  std::vector<PackRequest> requests;
  for (const size_t i : order) {
    const auto [pack, offset, size] = wanted[i];
    const ByteRange range{offset, size};
    const bool joined = !requests.empty() && requests.back().pack == pack &&
                        TryJoinRange(requests.back().range, range, kPackRequestLimits);
    if (!joined) requests.push_back({pack, range});
    requests.back().members.push_back(i);
  }
  return requests;
}

}  // namespace dsec
