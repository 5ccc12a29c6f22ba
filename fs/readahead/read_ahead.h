// Read-ahead for sequential readers. See read_around.h for random access.
#pragma once

#include <array>
#include <cstdint>
#include <mutex>
#include <optional>

#include "layerstore/backends/object_store.h"

namespace dsec {

// Detects readers that move forward along the device, within one file or from one file to the next.
// Safe for concurrent use.
class StreamDetector {
 public:
  // If this read continues a sequential stream, returns the range to read ahead. The window grows
  // with the stream up to `largest_window`, and no range is returned twice.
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
