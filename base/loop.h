// Loop devices, which show a file as a block device.
#pragma once

#include <array>

#include "base/fd.h"

namespace dsec {

// The device is freed once `device` is closed and nothing is mounted from it.
struct Loop {
  Fd device;  // Not set if attaching failed.
  int number = -1;
  std::array<char, 32> path{};
};

enum class LoopIo { kCached, kDirect };

// The device can be written if `file` can. A `block_size` of 0 is the default. Attaching syncs the
// file. It reports a failure in errno and allocates nothing, so a child process that shares our
// memory may call it.
Loop AttachLoop(int file, LoopIo io = LoopIo::kCached, uint32_t block_size = 0) noexcept;

}  // namespace dsec
