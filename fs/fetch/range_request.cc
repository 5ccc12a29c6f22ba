#include "fs/fetch/range_request.h"

#include <algorithm>
#include <numeric>

#include "layerstore/read/pack_requests.h"

namespace dsec {
namespace {

constexpr uint64_t kLargestRequest = 4 * kMiB;
// A reader may end up waiting for the last chunk of a read-ahead request. Such a request is
// therefore limited to about one round trip's worth of bytes, but no less than this.
constexpr uint64_t kSmallestReadAheadLimit = 256 * kKiB;
// Requests share a link equally, so a large one finishes long after the small ones that began with
// it. On a slow link, that matters more than the number of requests.
constexpr double kLatencyOfSlowLink = 0.005;
constexpr uint64_t kRequestOnSlowLink = 96 * kKiB;
constexpr uint64_t kRequestOnFastLink = kMiB;
// Requests grow beyond those sizes only if there would be more than this many at once.
constexpr uint64_t kRequestsOfBatch = 96;
// Reading across unused bytes is cheaper than another request if they take at most this fraction
// (1/N) of a round trip.
constexpr uint64_t kGapsPerRoundTrip = 8;
// A prefetch has many requests in flight, so their round trips overlap. What one more request costs
// it is processor time, about as much as receiving this many bytes.
constexpr uint64_t kPrefetchGap = 24 * kKiB;

bool TryAppend(RangeRequest& request, RangeRequest::Want& want, const JoinLimits& limits) {
  // A request may add speculative chunks after a reader's chunks, but never before them.
  const RangeRequest::Want& last = request.wants.back();
  if (want.key != last.key || want.urgency < last.urgency) return false;
  // The response is cut into chunks as it streams in, so the chunks must not overlap.
  ByteRange joined = request.range();
  if (want.offset < joined.offset + joined.size ||
      !TryJoinRange(joined, {want.offset, want.stored_size}, limits)) {
    return false;
  }
  request.wants.push_back(std::move(want));
  return true;
}

}  // namespace

ByteRange RangeRequest::range() const {
  const uint64_t begin = wants.front().offset;
  return {begin, wants.back().offset + wants.back().stored_size - begin};
}

std::list<RangeRequest> PlanRequests(std::vector<RangeRequest::Want> wants,
                                     const MeteredStore::Link& link) {
  uint64_t total = 0;
  for (const RangeRequest::Want& want : wants) total += want.stored_size;
  const uint64_t even = std::clamp(
      total / kRequestsOfBatch,
      link.latency < kLatencyOfSlowLink ? kRequestOnFastLink : kRequestOnSlowLink, kLargestRequest);
  const uint64_t read_ahead =
      std::clamp(link.RoundTripBytes(), kSmallestReadAheadLimit, kLargestRequest);

  std::vector<size_t> by_place(wants.size());
  std::iota(by_place.begin(), by_place.end(), 0);
  std::ranges::stable_sort(
      by_place, {}, [&](size_t i) { return std::pair(wants[i].key.get(), wants[i].offset); });

  // Each request comes with the position of its first chunk in `wants`.
  std::vector<std::pair<size_t, RangeRequest>> planned;
  for (const size_t i : by_place) {
    RangeRequest::Want& want = wants[i];
    const uint64_t gap =
        std::max(std::min<uint64_t>(want.unused_before, link.RoundTripBytes() / kGapsPerRoundTrip),
                 want.urgency == Urgency::kPrefetch ? kPrefetchGap : 0);
    if (!planned.empty() &&
        TryAppend(planned.back().second, want,
                  {gap, want.urgency == Urgency::kReadAhead ? read_ahead : even})) {
      planned.back().first = std::min(planned.back().first, i);
    } else {
      planned.emplace_back(i, RangeRequest{.urgency = want.urgency})
          .second.wants.push_back(std::move(want));
    }
  }
  std::ranges::sort(planned, {}, &std::pair<size_t, RangeRequest>::first);
  std::list<RangeRequest> requests;
  for (auto& [first, request] : planned) requests.push_back(std::move(request));
  return requests;
}

}  // namespace dsec
