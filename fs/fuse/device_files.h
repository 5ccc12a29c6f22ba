#pragma once

#include <memory>
#include <shared_mutex>
#include <unordered_map>

#include "fs/layer/layer_device.h"

namespace dsec {

// Shows each device as a read-only file, named by its inode number, in one FUSE filesystem that
// someone else has mounted. Safe for concurrent use.
class DeviceFiles {
 public:
  // Takes over from whoever served before, if anyone did. `connection` is the open /dev/fuse. It is
  // served until the process ends, so the object must never be destroyed after this.
  void Start(Fd connection, const Fd& journal);

  // The kernel keeps using `inode`, so a successor must add the device under the same one.
  void Add(uint64_t inode, std::shared_ptr<LayerDevice> device);
  void Remove(uint64_t inode);
  std::shared_ptr<LayerDevice> Find(uint64_t inode) const;

 private:
  mutable std::shared_mutex mutex_;  // Guards devices_.
  std::unordered_map<uint64_t, std::shared_ptr<LayerDevice>> devices_;
};

}  // namespace dsec
