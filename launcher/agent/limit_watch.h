#pragma once

#include "base/units.h"
#include "launcher/agent/protocol.h"
#include "launcher/agent/surroundings.h"

namespace dsec::agent {

// Which of the sandbox's limits are reached while this lives.
class LimitWatch {
 public:
  explicit LimitWatch(const Surroundings& surroundings);

  // The kernel does not count refused writes, and a program may remove what it could not finish.
  // So this looks at the disk, and returns how soon it could be full.
  Duration LookAtDisk();
  LimitsHit Finish();

 private:
  const Surroundings& surroundings_;
  const uint64_t kills_;
  const uint64_t refused_forks_;
  bool disk_was_full_ = false;
};

}  // namespace dsec::agent
