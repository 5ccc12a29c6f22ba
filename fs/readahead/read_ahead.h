#pragma once

#include <array>
#include <cstdint>
#include <mutex>
#include <optional>

#include "layerstore/backends/object_store.h"

namespace dsec {

// Notices readers that go along the device, through one file or from each to the next. Safe for
// concurrent use.
class StreamDetector {
 public:
  // Returns what to get ready after this read, if it continues a stream. The window grows with the
  // stream up to `largest_window`, and no part is returned twice.
  std::optional<ByteRange> OnRead(uint64_t begin, uint64_t end, uint64_t largest_window);

 private:
  struct Stream {
    uint64_t start = 0;
    uint64_t position = 0;
    uint64_t ready_until = 0;
    uint64_t last_used = 0;
  };

  std::mutex mutex_;  // Guards all below.
  std::array<Stream, 16> streams_;
  uint64_t clock_ = 0;
};

}  // namespace dsec
