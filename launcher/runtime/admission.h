#pragma once

#include <mutex>
#include <optional>
#include <string>

#include "base/cleanup.h"
#include "base/fd.h"
#include "base/units.h"
#include "launcher/limits/load.h"

namespace dsec {

struct AdmissionOptions {
  // Sandboxes' memory limits may add up to this many times the machine's memory.
  double overcommit = 1;
  uint64_t max_sandboxes = 0;
  // Nothing starts while less than this is available.
  uint64_t memory_reserve = 0;
};

// Whether the node takes on more. Safe for concurrent use.
class Admission {
 public:
  // `directory` is the server's, where sandboxes' disks lie. They go beneath `cgroup_parent`, or
  // our own cgroup.
  Admission(AdmissionOptions options, Path directory,
            const std::optional<std::string>& cgroup_parent);

  // It holds while the result lives. A refusal is kUnavailable.
  Cleanup Promise(NodeLoad more);
  // For what runs already.
  Cleanup PromiseAnyway(NodeLoad more);

  // A drained node takes no new sandbox, also after a restart.
  void SetDrained(bool drained);
  bool drained() const;

  NodeLoad promised() const;
  // It grows with each promise and each SetDrained().
  uint64_t changes() const;
  NodeLoad capacity() const { return capacity_; }

 private:
  Cleanup Add(NodeLoad more);
  std::optional<std::string> FindShortage() const;

  const AdmissionOptions options_;
  const Path directory_;
  NodeLoad capacity_;
  // The nearest cgroup above them whose limit is lower than the machine's memory, or empty.
  Path tightest_cgroup_;
  uint64_t memory_bytes_ = 0;

  mutable std::mutex mutex_;  // Guards all below.
  NodeLoad promised_;
  uint64_t changes_ = 0;
  bool drained_;
  std::optional<std::string> shortage_;
  Clock::time_point next_look_;
};

}  // namespace dsec
