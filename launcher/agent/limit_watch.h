#pragma once

#include "base/units.h"
#include "launcher/agent/protocol.h"
#include "launcher/agent/resources.h"

namespace dsec::agent {

// Which of the sandbox's limits are reached while this lives, and how much memory it holds.
class LimitWatch {
 public:
  explicit LimitWatch(const Resources& resources);

  // The kernel does not count refused writes, and a program may remove what it could not finish.
  // Its peak of memory includes the page cache. So this looks at both, `age` after the job began,
  // and returns how soon to look again.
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
