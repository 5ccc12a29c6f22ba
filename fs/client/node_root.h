// The layout of a node's root directory.
#pragma once

#include "base/fd.h"

namespace dsec {

// Everything under the root can be recreated, except for the writable layers of running sandboxes,
// snapshots() and local_copies().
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
  // Cached names that are older than this file must be looked up again.
  Path names_doubted() const { return names() / "doubted"; }
  // Holds (see hold.h), which keep unmounted layers in use.
  Path holds() const { return path_ / "holds"; }
  // A store with copies of content that is in use here and is about to be deleted from its own
  // store. See daemon/local_copies.h.
  Path local_copies() const { return path_ / "rescued"; }
  // A directory for each mounted environment, with its temporary writable layer.
  Path scratch() const { return path_ / "scratch"; }

  // What dsec-snapshotter keeps for a container engine.
  Path snapshots() const { return path_ / "snapshots"; }

  // State that must outlive a worker, but not the holder. It is a tmpfs if the daemon runs as root.
  Path run() const { return path_ / "run"; }
  Path devices() const { return run() / "devices"; }
  Path mounts() const { return run() / "mounts"; }
  Path mount_records() const { return run() / "mount-records"; }
  Path lease_records() const { return run() / "lease-records"; }
  Path failed_reads() const { return run() / "failed-reads"; }
  Path store_addresses() const { return run() / "store-addresses"; }
  Path worker_command() const { return run() / "worker-command"; }

  // Creates the directories, and makes them inaccessible to other users.
  void Prepare() const;
  // Invalidates all cached names, so that the node looks each one up in its store again.
  void DoubtNames() const;

 private:
  Path path_;
};

}  // namespace dsec
