// Sparse files that hold an ext4 filesystem.
#pragma once

#include "base/fd.h"

namespace dsec {

// Makes `image` an empty filesystem of `bytes`. It runs mkfs.ext4 once for each size, and keeps the
// few blocks that it wrote. Safe for concurrent use.
void FormatImage(const Path& image, uint64_t bytes);

// Whether it exists, and was unmounted after its last write.
bool WasUnmounted(const Path& image);

// Makes `to`, with the same holes.
void CopyImage(const Path& from, const Path& to);

}  // namespace dsec
