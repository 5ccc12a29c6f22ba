#include "layerstore/read/pack_requests.h"

#include <algorithm>
#include <numeric>

namespace dsec {
namespace {

// Reading over a gap this small costs less than another request.
constexpr uint64_t kLargestGap = 64 * kKiB;
constexpr uint64_t kLargestRequest = 2 * kMiB;

bool CanJoin(const PackRequest& request, const ChunkLocation& next) {
  return request.pack == next.pack &&
         next.offset <= request.range.offset + request.range.size + kLargestGap &&
         next.offset - request.range.offset + next.stored_size <= kLargestRequest;
}

}  // namespace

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
    if (requests.empty() || !CanJoin(requests.back(), wanted[i]))
      requests.push_back({pack, {offset, size}});
    PackRequest& request = requests.back();
    request.range.size = std::max(request.range.size, offset - request.range.offset + size);
    request.members.push_back(i);
  }
  return requests;
}

}  // namespace dsec
