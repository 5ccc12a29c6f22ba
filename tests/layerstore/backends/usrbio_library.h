// How a test steers the stand-in for 3FS's library.
#pragma once

#include <atomic>
#include <cstddef>

struct UsrbioControl {
  std::atomic<bool> stalled = false;
  std::atomic<bool> refuse_files = false;
  std::atomic<int> error = 0;

  std::atomic<size_t> reads = 0;
  std::atomic<size_t> largest_batch = 0;
};

extern "C" UsrbioControl* usrbio_control();  // NOLINT(readability-identifier-naming)
