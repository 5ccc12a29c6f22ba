#pragma once

#include <map>
#include <mutex>

#include "fs/daemon.h"
#include "fs/lease_table.h"
#include "fs/name_cache.h"
#include "layerstore/environment.h"

namespace dsec {

// What a worker can be asked to do. It lives until its process ends. Safe for concurrent use.
class Node {
 public:
  // Takes over from the worker before it, and starts to serve reads.
  Node(const NodeRoot& root, const WorkerOptions& options);

  // Adds a detached mount of each layer to `mounts`.
  protocol::Acquire::Reply Acquire(const protocol::Acquire& request, std::vector<Fd>& mounts);
  protocol::Status::Reply Status();
  protocol::ProbeStore::Reply ProbeStore(const std::string& location);

  // Refuses if anything is in use. Otherwise unmounts all layers and mounts no more.
  void PrepareToStop();

  const NodeRoot& root() const { return root_; }
  LayerTable& layers() { return layers_; }
  MountTable& mounts() { return mounts_; }
  LeaseTable& leases() { return leases_; }

 private:
  using Layers = std::vector<std::shared_ptr<Layer>>;

  Environment Resolve(const std::string& text, const std::vector<std::string>& stores);
  Layers Load(const Environment& environment, const std::vector<std::string>& stores);
  std::shared_ptr<const Composition> Compose(const Environment& environment, const Layers& layers);

  const NodeRoot root_;
  LayerTable layers_;
  const NameCache names_;
  FuseServer fuse_;
  MountTable mounts_;
  LeaseTable leases_;

  std::mutex mutex_;  // Guards the two below.
  // A burst starts one environment many times. By its layers' names and digests.
  std::map<std::string, std::shared_ptr<const Composition>> compositions_;
  bool stopping_ = false;
};

}  // namespace dsec
