#include "layerstore/backends/http_read.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace dsec {

HttpRequest HttpRead::Request() const {
  HttpRequest request{.patience = options_.patience, .stop = options_.stop};
  if (const auto& range = options_.range) {
    request.headers.push_back(
        fmt::format("Range: bytes={}-{}", range->offset, range->offset + range->size - 1));
  }
  if (options_.revalidate) request.headers.emplace_back("Cache-Control: no-cache");
  return request;
}

bool HttpRead::Take(const HttpResponse& response, std::string_view piece) {
  const auto [first, size] = options_.range.value_or(ByteRange{0, UINT64_MAX});
  const uint64_t position = std::exchange(received_, received_ + piece.size());
  if (response.status == 206 && position == 0 &&
      !response.Header("content-range").starts_with(fmt::format("bytes {}-", first))) {
    Fail(ErrorKind::kUnavailable, "the server sent another part of {} than the one requested",
         key_);
  }
  if (passed_on_ == size) return false;
  // A server that ignores Range sends the object from its start.
  const uint64_t start = (response.status == 200 ? first : 0) + passed_on_;
  piece.remove_prefix(std::min<uint64_t>(start - std::min(start, position), piece.size()));
  piece = piece.substr(0, size - passed_on_);
  passed_on_ += piece.size();
  if (!piece.empty()) sink_(piece);
  return true;
}

void HttpRead::Finish(const HttpResponse& response) const {
  if (!options_.range || passed_on_ == options_.range->size) return;
  // The object counts as truncated only if the server states its size. Otherwise this one response
  // may have been cut off.
  const std::string range = response.Header("content-range");
  const bool is_short = response.status == 416 ||
                        (response.status == 200 && !response.Header("content-length").empty()) ||
                        range.ends_with(fmt::format("/{}", options_.range->offset + passed_on_));
  if (is_short) Fail(ErrorKind::kDamaged, "{} is cut short", key_);
  Fail(ErrorKind::kUnavailable, "the server sent less of {} than was asked for", key_);
}

}  // namespace dsec
