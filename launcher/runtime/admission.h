// Admission control: decides whether the node has room for another sandbox or command.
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
  // Nothing new starts while less than this much memory is available.
  uint64_t memory_reserve = 0;
};

// Tracks the load that the node has promised to its sandboxes. Safe for concurrent use.
class Admission {
 public:
  // `directory` is the server's state directory, which holds the sandboxes' disks. `cgroup_parent`
  // is the cgroup below which sandboxes run, by default this process's own.
  Admission(AdmissionOptions options, Path directory,
            const std::optional<std::string>& cgroup_parent);

  // Reserves `more` while the result lives. Throws kUnavailable if the node has no room now.
  Cleanup Promise(NodeLoad more);
  // Reserves `more` without checking, for a machine that is already running.
  Cleanup ReserveUnchecked(NodeLoad more);

  // A drained node accepts no new sandbox. The setting survives a restart.
  void SetDrained(bool drained);
  bool drained() const;

  NodeLoad promised() const;
  // A counter that increases with each promise and each call of SetDrained().
  uint64_t changes() const;
  NodeLoad capacity() const { return capacity_; }

 private:
  Cleanup Add(NodeLoad more);
  std::optional<std::string> FindShortage() const;

  const AdmissionOptions options_;
  const Path directory_;
  NodeLoad capacity_;
  // The sandboxes' ancestor cgroup with the lowest memory limit. Empty if no limit is below the
  // machine's memory.
  Path tightest_cgroup_;
  uint64_t memory_bytes_ = 0;

  mutable std::mutex mutex_;  // Guards all members below.
  NodeLoad promised_;
  uint64_t changes_ = 0;
  bool drained_;
  std::optional<std::string> shortage_;
  Clock::time_point next_check_;
};

}  // namespace dsec
