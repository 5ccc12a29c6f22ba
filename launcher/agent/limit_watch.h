// Detects which of the sandbox's limits a job reaches.
#pragma once

#include "base/units.h"
#include "launcher/agent/protocol.h"
#include "launcher/agent/resources.h"

namespace dsec::agent {

// While this object lives, it records which of the sandbox's limits are reached, and peak memory.
class LimitWatch {
 public:
  explicit LimitWatch(const Resources& resources);

  // Samples the free disk space and the memory in use, and returns how soon to call again. `age` is
  // the time since the job began.
  //
  // The disk needs sampling because the kernel does not count refused writes, and a program may
  // delete the file that it could not finish. Memory needs it because the kernel's own peak
  // includes the page cache.
  Duration Look(Duration age);
  void LookAtMemory();
  uint64_t peak_memory_bytes() const { return peak_memory_bytes_; }
  LimitsHit Finish();

 private:
  Duration LookAtDisk();

  const Resources& resources_;
  const uint64_t kills_;
  const uint64_t refused_forks_;
  bool disk_was_full_ = false;
  uint64_t peak_memory_bytes_ = 0;
  Duration next_look_at_memory_;
};

}  // namespace dsec::agent
