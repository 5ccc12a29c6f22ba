#pragma once

#include <cstdint>

namespace dsec {

// The most that is kept of one output stream of a command.
constexpr uint64_t kMaxOutputLimit = 32 << 20;

enum class CpuClass {
  kBestEffort,  // Runs only where no other sandbox wants to.
  kLatency,
};

struct Limits {
  uint64_t memory_bytes = 0;
  double cpus = 0;
  uint64_t pids = 0;
  uint64_t disk_bytes = 0;
  uint64_t output_bytes = 0;  // Of each stream of a command.
};

// Throws a usage error for one that no sandbox could have.
void CheckLimits(const Limits& limits);

}  // namespace dsec
