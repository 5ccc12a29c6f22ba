// Creates, adopts and removes the node's containers.
#pragma once

#include <set>

#include "base/thread_pool.h"
#include "launcher/backends/container/container.h"
#include "launcher/backends/warm_pool.h"

namespace dsec {

// Supplies the containers for sandboxes and for QEMU processes, and keeps some ready ahead of time.
class ContainerPool {
 public:
  struct Options {
    Path directory;  // The server's state directory.
    Path agent_program;
    std::optional<std::string> cgroup_parent;
    Limits default_limits;
    size_t size = 0;
  };
  ContainerPool(Options options, agent::ClientPoller& poller);

  // Safe for concurrent use.
  std::unique_ptr<Container> Take();
  // Threads for clean-up work, which mostly waits for the kernel.
  ThreadPool& cleaners() { return cleaners_; }

  // These three behave like the functions of Backend with the same names.
  std::unique_ptr<Container> Adopt(const std::string& name);
  void RemoveAbandoned();
  void Shutdown();

  // Removes, in the background, every entry of `directory` that is not in `names`.
  void RemoveAllBut(const Path& directory, const std::set<std::string>& names);

 private:
  const Options options_;
  const Path directory_ = options_.directory / "cells";
  agent::ClientPoller& poller_;
  const CgroupTree cgroups_;
  Spawner spawner_;
  std::set<std::string> adopted_;
  WarmPool<Container> ready_;
  ThreadPool cleaners_;
};

}  // namespace dsec
