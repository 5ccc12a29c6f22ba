#include "base/loop.h"

#include <linux/loop.h>
#include <sys/ioctl.h>

#include <cerrno>
#include <cstdio>

namespace dsec {
namespace {

// Another process may take or remove the free device before it is configured.
constexpr int kAttempts = 100;

}  // namespace

Loop AttachLoop(int file, LoopIo io, uint32_t block_size) noexcept {
  const int flags = fcntl(file, F_GETFL);
  const Fd control(flags < 0 ? -1 : open("/dev/loop-control", O_RDWR | O_CLOEXEC));
  loop_config config{.fd = static_cast<uint32_t>(file), .block_size = block_size};
  config.info.lo_flags = LO_FLAGS_AUTOCLEAR | (io == LoopIo::kDirect ? LO_FLAGS_DIRECT_IO : 0);
  for (int attempt = 0; control && attempt < kAttempts; ++attempt) {
    Loop loop{.number = ioctl(control.get(), LOOP_CTL_GET_FREE)};
    if (loop.number < 0) break;
    std::snprintf(loop.path.data(), loop.path.size(), "/dev/loop%d", loop.number);
    loop.device.Reset(open(loop.path.data(), (flags & O_ACCMODE) | O_CLOEXEC));
    if (loop.device && ioctl(loop.device.get(), LOOP_CONFIGURE, &config) == 0) return loop;
    if (errno != EBUSY && errno != ENXIO && errno != ENOENT) break;
  }
  return {};
}

}  // namespace dsec
