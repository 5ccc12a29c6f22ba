#pragma once

#include <sys/types.h>

#include <optional>
#include <set>

#include "launcher/agent/protocol.h"
#include "launcher/agent/resources.h"

namespace dsec::agent {

// A process of the agent's, with a cgroup that holds all that it starts. It runs on when this is
// destroyed. No call blocks.
class Child {
 public:
  // With no `cgroup`, it is outside the sandbox's limits, and must start nothing.
  Child(const Resources& resources, std::string cgroup)
      : resources_(resources), cgroup_(std::move(cgroup)) {}

  // As a shell reports it, once the process itself has ended.
  const std::optional<int>& status() const { return status_; }
  // Why it did not get as far as its program, once it has ended.
  std::optional<Problem> TakeProblem();
  // Of the largest among it and those that it waited for, once it has ended.
  uint64_t peak_bytes() const { return peak_bytes_; }
  // Of all that it has started.
  uint64_t CpuMicroseconds() const;

  // For a shell that lasts. The three calls below then leave out what it has started so far, and
  // whatever that starts.
  void SpareWhatRuns();
  bool spares_any() const { return !spared_.empty(); }

  // To its process group. SIGKILL goes to all that it started.
  void Signal(int signal) const;
  void SignalItself(int signal) const;
  bool HasStartedOthers() const;
  // Whether it has ended, and nothing that it started is left.
  bool IsGone() const { return status_ && !HasStartedOthers(); }

  // These two spare nothing.
  void KillAll() const;
  bool HasLeftNothing() const { return status_ && Members().empty(); }

 private:
  friend class ProcessTable;

  std::string Read(const char* file) const;
  void Write(const char* file, const char* text) const;
  std::set<pid_t> Members() const;
  std::set<pid_t> Unspared() const;

  const Resources& resources_;
  const std::string cgroup_;
  pid_t pid_ = -1;
  Fd report_;
  std::set<pid_t> spared_;
  std::optional<int> status_;
  uint64_t peak_bytes_ = 0;
};

// Reads what a descriptor that does not block has, up to a pipe's usual size. The result lasts
// until the next call. Returns nothing at its end.
std::optional<std::string_view> ReadWaiting(int fd);

Fd WithoutBlocking(Fd fd);

// With any user able to open it again, as /dev/stdout.
Pipe MakeOpenPipe();

}  // namespace dsec::agent
