#pragma once

#include <set>

#include "base/thread_pool.h"
#include "launcher/backends/container/container.h"
#include "launcher/backends/warm_pool.h"

namespace dsec {

// A node's cells, for containers and for the processes that run VMs. Some are made ahead.
class ContainerPool {
 public:
  struct Options {
    Path directory;  // The server's.
    Path agent_program;
    std::optional<std::string> cgroup_parent;
    Limits usual_limits;
    size_t size = 0;
  };
  ContainerPool(Options options, agent::ClientPoller& poller);

  // Safe for concurrent use.
  std::unique_ptr<Container> Take();
  // For removing things, which mostly waits for the kernel.
  ThreadPool& cleaners() { return cleaners_; }

  // These are as a Backend's.
  std::unique_ptr<Container> Adopt(const std::string& name);
  void RemoveAbandoned();
  void Retire();

  // In the background.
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
