// The system calls that mount and unmount one layer.
#pragma once

#include <string>

#include "base/loop.h"

namespace dsec {

// Mounts a layer's metadata and data device with the kernel's EROFS, through loop devices. If those
// cannot be set up and `driver` is not "loop", it mounts the files directly, which needs Linux 6.12
// and metadata on a disk. Returns the driver that was used: "loop" or "file".
// `metadata_loop` may be a device that already shows the metadata.
std::string MountErofs(const Path& metadata, Loop metadata_loop, const Path& device,
                       const Path& target, const std::string& driver);

// Bind-mounts a layer's flat file on a new file, `target`. The file's page cache lasts while it is
// mounted.
void MountFlatFile(const Path& file, const Path& target);

// Undoes either kind of mount, and removes `target`. Blocks until the layer's pending reads are
// answered.
void UnmountLayer(const Path& target);

}  // namespace dsec
