// Starts and reaps the agent's child processes.
#pragma once

#include <poll.h>
#include <sys/types.h>

#include <functional>
#include <map>
#include <memory>
#include <optional>

#include "launcher/agent/child.h"

namespace dsec::agent {

// As pid 1, the agent also inherits every orphan in the sandbox. This class reaps those too.
class ProcessTable {
 public:
  static constexpr int kExtraDescriptor = 4;

  explicit ProcessTable(const Resources& resources);

  const Resources& resources() const { return resources_; }

  enum class Limited : bool { kNo, kYes };
  // Forks a confined child that runs `body` after setsid(). The child keeps no descriptors except
  // `streams`: the three standard streams, and an optional fourth that becomes kExtraDescriptor.
  // `body` may block on reading the environment's files, which the agent itself must never do.
  std::shared_ptr<Child> Spawn(const std::vector<int>& streams, Limited limited,
                               const std::function<void()>& body);
  // Keeps reading and discarding `pipe`, so that processes that a command left running can write.
  void Drain(Fd pipe) { drained_.push_back(std::move(pipe)); }

  void Watch(std::vector<pollfd>& watched) const;
  void Advance();

 private:
  // A child that has ended. Its cgroup is removed once it is empty and nothing refers to the Child.
  struct EndedChild {
    std::shared_ptr<Child> child;
    bool may_be_empty = true;
  };

  Fd MakeCgroup(const std::string& name) const;
  [[noreturn]] void RunChild(const std::vector<int>& streams, int report, Limited limited,
                             const std::function<void()>& body) const;
  void Reap();

  const Resources& resources_;
  Fd endings_;
  uint64_t spawned_ = 0;
  std::map<pid_t, std::shared_ptr<Child>> running_;
  std::vector<EndedChild> spent_;
  std::vector<Fd> drained_;
};

}  // namespace dsec::agent
