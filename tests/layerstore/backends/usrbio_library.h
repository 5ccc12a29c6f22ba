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
  std::atomic<int> buffers = 0;
  std::atomic<int> names_in_shared_memory = 0;
};

extern "C" UsrbioControl* usrbio_control();  // NOLINT(readability-identifier-naming)
// The client forgets all rings and buffers, and never answers their reads.
extern "C" void usrbio_restart_client();  // NOLINT(readability-identifier-naming)
