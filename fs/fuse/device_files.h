// The FUSE filesystem through which the kernel reads layers' data. A read enters the daemon here.
#pragma once

#include <memory>
#include <shared_mutex>
#include <unordered_map>

#include "fs/layer/layer_device.h"

namespace dsec {

// Presents each LayerDevice as a read-only file, whose name is its inode number. The holder mounts
// the filesystem. Safe for concurrent use.
class DeviceFiles {
 public:
  // Starts serving, and takes over the requests of the previous worker, if any. `connection` is the
  // open /dev/fuse. It is served until the process ends, so this object must not be destroyed
  // afterwards.
  void Start(Fd connection, const Fd& journal);

  // The kernel keeps using `inode` across a restart, so the next worker must add the device under
  // the same number.
  void Add(uint64_t inode, std::shared_ptr<LayerDevice> device);
  void Remove(uint64_t inode);
  std::shared_ptr<LayerDevice> Find(uint64_t inode) const;

 private:
  mutable std::shared_mutex mutex_;  // Guards devices_.
  std::unordered_map<uint64_t, std::shared_ptr<LayerDevice>> devices_;
};

}  // namespace dsec
