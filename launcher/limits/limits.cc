#include "launcher/limits/limits.h"

#include "base/error.h"
#include "base/units.h"

namespace dsec {
namespace {

void CheckSize(const char* name, uint64_t bytes, uint64_t least, uint64_t most) {
  if (bytes >= least && bytes <= most) return;
  Fail(ErrorKind::kUsage, "the {} limit cannot be {}; choose one from {} to {}", name,
       FormatSize(bytes), FormatSize(least), FormatSize(most));
}

}  // namespace

void CheckLimits(const Limits& limits) {
  CheckSize("memory", limits.memory_bytes, 4 * kMiB, 65536 * kGiB);
  CheckSize("disk", limits.disk_bytes, 4 * kMiB, 1024 * kGiB);
  CheckSize("output", limits.output_bytes, 0, kMaxOutputLimit);
  // The kernel sets these bounds: a CPU quota of at least 1 ms in 100 ms, and PID_MAX_LIMIT.
  if (!(limits.cpus >= 0.01 && limits.cpus <= 4096)) {
    Fail(ErrorKind::kUsage, "the CPU limit cannot be {}; choose one from 0.01 to 4096",
         limits.cpus);
  }
  if (limits.pids < 1 || limits.pids > 4194304) {
    Fail(ErrorKind::kUsage, "the process limit cannot be {}; choose one from 1 to 4194304",
         limits.pids);
  }
}

}  // namespace dsec
