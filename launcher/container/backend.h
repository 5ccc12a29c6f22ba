#pragma once

#include <set>

#include "base/thread_pool.h"
#include "launcher/backend.h"
#include "launcher/container/cell.h"
#include "launcher/limits/disk.h"
#include "launcher/node_layers.h"
#include "launcher/stock.h"

namespace dsec {

// A Cell on an overlay of the layers and a Disk. Both are made ahead, so that creating a container
// is little more than mounting.
class ContainerBackend : public Backend {
 public:
  struct Options {
    Path directory;  // For its own state.
    Path agent_program;
    std::optional<std::string> cgroup_parent;
    Limits usual_limits;
    size_t pool_size = 0;
  };
  ContainerBackend(Options options, NodeLayers& layers, Networks& networks,
                   agent::Switchboard& switchboard);

  std::unique_ptr<Machine> Create(const MachineSpec& spec) override;
  std::unique_ptr<Machine> Adopt(const std::string& record, const MachineSpec& spec) override;
  void RemoveAbandoned() override;
  void Retire() override;

 private:
  class ContainerMachine;

  std::unique_ptr<Cell> TakeCell();
  std::unique_ptr<Machine> StartOn(std::unique_ptr<Disk> disk, const MachineSpec& spec);
  Path NewImagePath() const;

  const Options options_;
  const Path cell_directory_ = options_.directory / "cells";
  const Path disk_directory_ = options_.directory / "disks";
  NodeLayers& layers_;
  Networks& networks_;
  agent::Switchboard& switchboard_;
  const CgroupTree cgroups_;
  Spawner spawner_;
  std::set<Path> adopted_;
  Stock<Cell> cells_;
  Stock<Disk> disks_;
  ThreadPool cleaners_;
};

}  // namespace dsec
