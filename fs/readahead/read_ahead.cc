#include "fs/readahead/read_ahead.h"

#include <algorithm>
#include <utility>

namespace dsec {
namespace {

// A read this close to a stream's position continues the stream. The kernel's own read-ahead may
// arrive slightly out of order, and a scan skips some files.
constexpr uint64_t kSlack = 256 * kKiB;
// One page fault in a mapped file already reads 128 KiB, so a stream must be well above that size.
constexpr uint64_t kShortestStream = 384 * kKiB;

}  // namespace

std::optional<ByteRange> StreamDetector::OnRead(uint64_t begin, uint64_t end,
                                                uint64_t largest_window) {
  const std::scoped_lock lock(mutex_);
  auto stream = std::ranges::find_if(streams_, [&](const Stream& candidate) {
    return candidate.last_used > 0 && begin <= candidate.position + kSlack &&
           end + kSlack >= candidate.position;
  });
  if (stream == streams_.end()) {
    stream = std::ranges::min_element(streams_, {}, &Stream::last_used);
    *stream = {.start = begin};
  }
  stream->last_used = ++clock_;
  stream->position = std::max(stream->position, end);
  stream->ready_until = std::max(stream->ready_until, stream->position);

  const uint64_t length = stream->position - stream->start;
  const uint64_t window = std::min(length, largest_window);
  // Refill the window only when half of it is used, which gives fewer and larger requests.
  if (length < kShortestStream || stream->ready_until > stream->position + window / 2) {
    return std::nullopt;
  }
  const uint64_t from = std::exchange(stream->ready_until, stream->position + window);
  return ByteRange{from, stream->ready_until - from};
}

}  // namespace dsec
