// Mounts an environment with driver=fuse, in which the daemon serves the merged tree read-only.
// This needs neither root nor EROFS nor overlayfs.
#pragma once

#include "fs/client/environment_mount.h"

namespace dsec {

// Starts the node's daemon if it is not running. The mount lasts until it is unmounted.
void MountTree(const MountOptions& options, const Path& directory);

// Unmounts a driver=fuse mount whose daemon is gone, since nothing can be mounted over it.
void ClearDeadMount(const Path& directory);

}  // namespace dsec
