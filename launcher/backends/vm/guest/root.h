// The sandbox's files in a guest: the layers, under an overlay that writes to the VM's disk.
#pragma once

#include "base/process.h"
#include "fs/client/environment_mount.h"
#include "launcher/backends/vm/guest/protocol.h"

namespace dsec::guest {

// Returns it as a detached mount. Call it once.
Fd MountRoot(const Start& start, std::optional<OwnerMapping> owners);

// Once a write to the VM's disk was lost, this always throws.
void SyncDisk();

// A tar of the writable layer, which must hold still.
class Packer {
 public:
  Packer();

  // What MountPointsIn() finds.
  static std::vector<std::string> OurPaths();
  // Empty at its end.
  std::string Read();

 private:
  Fd tar_;
  Fd errors_;
  Process writer_;
};

}  // namespace dsec::guest
