// The agent's processes.
#pragma once

#include <poll.h>
#include <sys/types.h>

#include <array>
#include <functional>
#include <map>
#include <memory>
#include <optional>

#include "launcher/agent/protocol.h"
#include "launcher/agent/surroundings.h"

namespace dsec::agent {

// A process, with a cgroup that holds all that it starts. It runs on when this is destroyed.
class Child {
 public:
  Child(int parent_cgroup, std::string cgroup)
      : parent_(parent_cgroup), cgroup_(std::move(cgroup)) {}

  // As a shell reports it, once the process itself has ended.
  const std::optional<int>& status() const { return status_; }
  // Why it did not get as far as its program, once it has ended.
  std::optional<Problem> TakeProblem();

  // To its process group. SIGKILL goes to the whole cgroup.
  void Signal(int signal) const;
  // Whether nothing that it started is left.
  bool IsGone() const;

 private:
  friend class Nursery;

  int parent_;
  std::string cgroup_;
  pid_t pid_ = -1;
  Fd report_;
  std::optional<int> status_;
};

// Starts children, and reaps every process that is left to the agent.
class Nursery {
 public:
  explicit Nursery(const Surroundings& surroundings);

  const Surroundings& surroundings() const { return surroundings_; }

  // `body` runs in the sandbox's cgroups and a session of its own, confined, with no descriptor
  // but `streams`. It may block on the image, which the agent must not.
  std::shared_ptr<Child> Spawn(std::array<int, 3> streams, const std::function<void()>& body);

  // Keeps reading a pipe that nobody listens to, so that what a command left running can write.
  void Drain(Fd pipe) { drained_.push_back(std::move(pipe)); }

  void Watch(std::vector<pollfd>& watched) const;
  void Advance();

 private:
  [[noreturn]] void RunChild(std::array<int, 3> streams, int report,
                             const std::function<void()>& body) const;

  const Surroundings& surroundings_;
  Fd endings_;
  uint64_t spawned_ = 0;
  std::map<pid_t, std::shared_ptr<Child>> running_;
  std::vector<std::string> spent_cgroups_;
  std::vector<Fd> drained_;
};

// Reads what a descriptor that does not block has, up to a pipe's usual size. The result lasts
// until the next call. Returns nothing at its end.
std::optional<std::string_view> ReadWaiting(int fd);

Fd WithoutBlocking(Fd fd);

}  // namespace dsec::agent
