// Creates and copies disk images, which are sparse files that hold an ext4 filesystem.
#pragma once

#include "base/fd.h"

namespace dsec {

// Makes `image` an empty filesystem of `bytes`. mkfs.ext4 runs once for each size, and the few
// blocks that it writes are reused for later images. Safe for concurrent use.
void FormatImage(const Path& image, uint64_t bytes);

// Returns whether the image exists and was cleanly unmounted.
bool WasUnmounted(const Path& image);

struct DiskRoom {
  uint64_t free = 0;
  // The space to keep free for sandboxes' writes that are still in the page cache.
  uint64_t reserve = 0;
};
// Returns the space on the filesystem that holds `path`.
DiskRoom RoomOn(const Path& path);
// Throws kUnavailable if the free space is below the reserve. The server calls this every few MiB
// during its own large writes.
void RequireRoomOn(const Path& path);

// Copies an image, and preserves its holes.
void CopyImage(const Path& from, const Path& to);

}  // namespace dsec
