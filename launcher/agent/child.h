// Tracks and signals one of the agent's child processes and its descendants.
#pragma once

#include <sys/types.h>

#include <optional>
#include <set>

#include "launcher/agent/protocol.h"
#include "launcher/agent/resources.h"

namespace dsec::agent {

// A process that the agent started, with a cgroup that holds all its descendants. Destroying this
// object does not end the process. No call blocks.
class Child {
 public:
  // If `cgroup` is empty, the process runs outside the sandbox's limits and must start no others.
  Child(const Resources& resources, std::string cgroup)
      : resources_(resources), cgroup_(std::move(cgroup)) {}

  // The exit status as a shell would report it, or nothing while the process runs.
  const std::optional<int>& status() const { return status_; }
  // Returns the error that kept the process from running its program. Call it after the exit.
  std::optional<Problem> TakeProblem();
  // The peak memory of the process or of the largest child that it waited for. Set at exit.
  uint64_t peak_bytes() const { return peak_bytes_; }
  // The CPU time of the process and all its descendants.
  uint64_t CpuMicroseconds() const;

  // Makes Signal(), HasStartedOthers() and IsGone() ignore the descendants that exist now, and any
  // that those start later. A session uses this to protect what earlier scripts left running.
  void ProtectCurrentDescendants();
  bool spares_any() const { return !spared_.empty(); }

  // Signals the process group. SIGKILL goes to all descendants, whatever their group.
  void Signal(int signal) const;
  void SignalItself(int signal) const;
  bool HasStartedOthers() const;
  // Whether the process and all its descendants have ended.
  bool IsGone() const { return status_ && !HasStartedOthers(); }

  // These two also cover the processes that ProtectCurrentDescendants() protects.
  void KillAll() const;
  bool HasLeftNothing() const { return status_ && Members().empty(); }

 private:
  friend class ProcessTable;

  std::string Read(const char* file) const;
  void Write(const char* file, const char* text) const;
  std::set<pid_t> Members() const;
  std::set<pid_t> UnprotectedMembers() const;

  const Resources& resources_;
  const std::string cgroup_;
  pid_t pid_ = -1;
  Fd report_;
  std::set<pid_t> spared_;
  std::optional<int> status_;
  uint64_t peak_bytes_ = 0;
};

// Reads up to 64 KiB, a pipe's usual size, from a non-blocking descriptor. The view is valid until
// the next call. Returns an empty view if no data is waiting, and nothing at the end of the stream.
std::optional<std::string_view> ReadAvailable(int fd);

Fd WithoutBlocking(Fd fd);

// Makes a pipe that any user may reopen, as a command does when it opens /dev/stdout.
Pipe MakeOpenPipe();

}  // namespace dsec::agent
