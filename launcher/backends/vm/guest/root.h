// The sandbox's root filesystem in a guest: an overlay of the layers that writes to the VM's disk.
#pragma once

#include "base/process.h"
#include "fs/client/environment_mount.h"
#include "launcher/backends/vm/guest/protocol.h"

namespace dsec::guest {

// Returns the root as a detached mount. Call it only once.
Fd MountRoot(const Start& start, std::optional<OwnerMapping> owners);

// Makes a directory on the VM's disk, outside the writable layer. Call it after MountRoot().
Path DirectoryOnDisk(const std::string& name);

// Syncs the VM's disk. Once a write to the disk has been lost, every call throws.
void SyncDisk();

// Produces a tar of the writable layer, which must not change meanwhile.
class LayerPacker {
 public:
  LayerPacker();

  // Returns the mount points that the backend created in the layer.
  static std::vector<std::string> BackendPaths();
  // Returns the next part of the tar, or "" at the end.
  std::string Read();

 private:
  Fd tar_;
  Fd errors_;
  Process writer_;
};

}  // namespace dsec::guest
