// The container backend, which is the default.
#pragma once

#include <set>

#include "launcher/backends/backend.h"
#include "launcher/backends/container/container_pool.h"
#include "launcher/backends/node_layers.h"
#include "launcher/limits/disk.h"
#include "launcher/limits/disk_guard.h"

namespace dsec {

// Each machine is a Container whose root is an overlay of the environment's layers and a Disk.
// Containers and disks are made ahead of time, so creating a machine is little more than mounting.
class ContainerBackend : public Backend {
 public:
  // `directory` is the server's state directory.
  ContainerBackend(const Path& directory, size_t pool_size, ContainerPool& containers,
                   NodeLayers& layers, Networks& networks, agent::ClientPoller& poller);

  std::unique_ptr<Machine> Create(const MachineSpec& spec) override;
  std::unique_ptr<Machine> Adopt(const std::string& record, const MachineSpec& spec) override;
  std::unique_ptr<Machine> Import(const std::string& record, const Path& directory,
                                  const MachineSpec& spec) override;
  void RemoveAbandoned() override;
  void Shutdown() override;

 private:
  class ContainerMachine;

  std::unique_ptr<Machine> StartOn(std::unique_ptr<Disk> disk, const MachineSpec& spec);
  std::unique_ptr<Machine> StartOnCopy(const Path& image, const MachineSpec& spec);
  Path NewImagePath() const;

  const Path disk_directory_;
  ContainerPool& containers_;
  NodeLayers& layers_;
  Networks& networks_;
  agent::ClientPoller& poller_;
  std::set<std::string> adopted_images_;
  DiskGuard guard_;
  WarmPool<Disk> disks_;
};

}  // namespace dsec
