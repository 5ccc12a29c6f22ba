// A sandbox's resource limits.
#pragma once

#include <cstdint>

namespace dsec {

// The most bytes that can be kept of one output stream of a command.
constexpr uint64_t kMaxOutputLimit = 32 << 20;

enum class CpuClass {
  kBestEffort,  // Runs only on cores that no latency sandbox needs.
  kLatency,
};

struct Limits {
  uint64_t memory_bytes = 0;
  double cpus = 0;
  uint64_t pids = 0;
  uint64_t disk_bytes = 0;
  uint64_t output_bytes = 0;  // For each output stream of a command.
};

// Throws a usage error if any limit is outside the range that sandboxes support.
void CheckLimits(const Limits& limits);

}  // namespace dsec
