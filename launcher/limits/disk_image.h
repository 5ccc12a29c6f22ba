// Sparse files that hold an ext4 filesystem.
#pragma once

#include "base/fd.h"

namespace dsec {

// Makes `image` an empty filesystem of `bytes`. It runs mkfs.ext4 once for each size, and keeps the
// few blocks that it wrote. Safe for concurrent use.
void FormatImage(const Path& image, uint64_t bytes);

// Whether it exists, and was unmounted after its last write.
bool WasUnmounted(const Path& image);

struct DiskRoom {
  uint64_t free = 0;
  // Kept for what sandboxes have written, and the kernel has yet to.
  uint64_t reserve = 0;
};
// Of the filesystem that `path` is on.
DiskRoom RoomOn(const Path& path);
// For our own large writes, every few MiB. Throws kUnavailable once they reach the reserve.
void RequireRoomOn(const Path& path);

// Makes `to`, with the same holes.
void CopyImage(const Path& from, const Path& to);

}  // namespace dsec
