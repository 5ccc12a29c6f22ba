#pragma once

#include "base/fd.h"

namespace dsec {

// Where a node keeps what. Everything here can be made again, but for running sandboxes' writes,
// and what it has rescued.
class NodeRoot {
 public:
  explicit NodeRoot(Path path) : path_(std::move(path)) {}

  const Path& path() const { return path_; }

  Path socket() const { return path_ / "daemon/socket"; }
  Path lock() const { return path_ / "daemon/lock"; }
  Path log() const { return path_ / "daemon/log"; }

  Path cache() const { return path_ / "cache"; }
  Path layers() const { return path_ / "layers"; }
  Path names() const { return path_ / "names"; }
  // Names that were looked up before this file's time are asked about again.
  Path names_doubted() const { return names() / "doubted"; }
  // What servers keep in use beside their mounts.
  Path holds() const { return path_ / "holds"; }
  // A store with what is in use here, and is leaving a store that took no lease.
  Path rescued() const { return path_ / "rescued"; }
  // A directory for each mounted environment, with its temporary writable layer.
  Path scratch() const { return path_ / "scratch"; }

  // For what must outlive a worker but not its holder. With root, it is a tmpfs.
  Path run() const { return path_ / "run"; }
  Path devices() const { return run() / "devices"; }
  Path mounts() const { return run() / "mounts"; }
  Path mount_records() const { return run() / "mount-records"; }
  Path lease_records() const { return run() / "lease-records"; }
  Path failed_reads() const { return run() / "failed-reads"; }
  Path store_addresses() const { return run() / "store-addresses"; }
  Path worker_command() const { return run() / "worker-command"; }

  // Makes the directories on disk, closed to other users.
  void Prepare() const;
  // Has the node ask the stores again before it trusts any name.
  void DoubtNames() const;

 private:
  Path path_;
};

}  // namespace dsec
