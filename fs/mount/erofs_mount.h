#pragma once

#include <string>

#include "base/fd.h"

namespace dsec {

// Mounts a layer's metadata and data device with the kernel's EROFS. The driver "auto" tries
// "file", which needs Linux 6.12 and metadata on a disk, and then "loop". Returns the driver used.
std::string MountErofs(const Path& metadata, const Path& device, const Path& target,
                       const std::string& driver);

// Mounts a layer's flat file on a new file, `target`. Its page cache lasts while it is mounted.
void MountFlatFile(const Path& file, const Path& target);

// Undoes either, and removes `target`. It waits for the reads that the layer has in hand.
void UnmountLayer(const Path& target);

}  // namespace dsec
