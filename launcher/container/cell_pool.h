#pragma once

#include <set>

#include "base/thread_pool.h"
#include "launcher/container/cell.h"
#include "launcher/stock.h"

namespace dsec {

// A node's cells, for containers and for the processes that run VMs. Some are made ahead.
class CellPool {
 public:
  struct Options {
    Path directory;  // The server's.
    Path agent_program;
    std::optional<std::string> cgroup_parent;
    Limits usual_limits;
    size_t size = 0;
  };
  CellPool(Options options, agent::Switchboard& switchboard);

  // Safe for concurrent use.
  std::unique_ptr<Cell> Take();
  // For removing things, which mostly waits for the kernel.
  ThreadPool& cleaners() { return cleaners_; }

  // These are as a Backend's.
  std::unique_ptr<Cell> Adopt(const std::string& name);
  void RemoveAbandoned();
  void Retire();

  // In the background.
  void RemoveAllBut(const Path& directory, const std::set<std::string>& names);

 private:
  const Options options_;
  const Path directory_ = options_.directory / "cells";
  agent::Switchboard& switchboard_;
  const CgroupTree cgroups_;
  Spawner spawner_;
  std::set<std::string> adopted_;
  Stock<Cell> ready_;
  ThreadPool cleaners_;
};

}  // namespace dsec
