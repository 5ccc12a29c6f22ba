// The agent's processes.
#pragma once

#include <poll.h>
#include <sys/types.h>

#include <functional>
#include <map>
#include <memory>
#include <optional>

#include "launcher/agent/child.h"

namespace dsec::agent {

// Starts children, and reaps every process that is left to the agent.
class ProcessTable {
 public:
  static constexpr int kExtraDescriptor = 4;

  explicit ProcessTable(const Resources& resources);

  const Resources& resources() const { return resources_; }

  enum class Limited : bool { kNo, kYes };
  // `body` runs in a session of its own, confined, and with no descriptor but `streams`: the
  // standard ones, and then any that becomes kExtraDescriptor. It may block on the image, which the
  // agent must not.
  std::shared_ptr<Child> Spawn(const std::vector<int>& streams, Limited limited,
                               const std::function<void()>& body);
  // Keeps reading a pipe that nobody listens to, so that what a command left running can write.
  void Drain(Fd pipe) { drained_.push_back(std::move(pipe)); }

  void Watch(std::vector<pollfd>& watched) const;
  void Advance();

 private:
  // A child that has ended. Its cgroup goes when that is empty, and nobody holds the child.
  struct Spent {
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
  std::vector<Spent> spent_;
  std::vector<Fd> drained_;
};

}  // namespace dsec::agent
