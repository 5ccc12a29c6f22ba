// driver=fuse: the daemon serves the composed tree itself, read-only. That needs neither root nor
// EROFS nor overlayfs.
#pragma once

#include "fs/client/environment_mount.h"

namespace dsec {

// Starts the node's daemon if it is not running. The mount ends when it is unmounted.
void MountTree(const MountOptions& options, const Path& directory);

// Removes such a mount if its daemon is gone, since nothing can be mounted over it.
void ClearDeadMount(const Path& directory);

}  // namespace dsec
