#include "fs/erofs_mount.h"

#include <linux/loop.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mount.h>

#include <cstdio>
#include <vector>

#include "base/error.h"
#include "base/process.h"
#include "layerstore/erofs_format.h"

namespace dsec {
namespace {

constexpr unsigned long kFlags = MS_RDONLY | MS_NODEV | MS_NOSUID;

// Mounting opens a file that this very process serves. A thread that waited for that answer could
// not be killed, and would keep a dead worker from ever being replaced. So a process of its own
// does the waiting. It shares our memory, and therefore makes nothing but system calls.
struct Job {
  const char* metadata;
  const char* device;
  const char* target;
  bool through_loops;
  bool failed_at_loop = false;
  int error = EINTR;
};

using LoopName = char[32];

// The descriptors stay open until the process ends, and after that the mount holds the device.
bool AttachLoop(const char* path, bool direct, LoopName& name) {
  const int file = open(path, O_RDONLY | O_CLOEXEC | (direct ? O_DIRECT : 0));
  const int control = file < 0 ? -1 : open("/dev/loop-control", O_RDWR | O_CLOEXEC);
  if (control < 0) return false;
  loop_config config{.fd = static_cast<uint32_t>(file), .block_size = erofs::kBlockSize};
  // Direct reads do not wait for each other.
  config.info.lo_flags =
      LO_FLAGS_READ_ONLY | LO_FLAGS_AUTOCLEAR | (direct ? LO_FLAGS_DIRECT_IO : 0);
  // Someone else may take the free device first.
  for (int attempt = 0; attempt < 100; ++attempt) {
    const int number = ioctl(control, LOOP_CTL_GET_FREE);
    std::snprintf(name, sizeof name, "/dev/loop%d", number);
    const int loop = number < 0 ? -1 : open(name, O_RDONLY | O_CLOEXEC);
    if (loop >= 0 && ioctl(loop, LOOP_CONFIGURE, &config) == 0) return true;
    if (errno != EBUSY && errno != ENXIO) break;
  }
  return false;
}

int DoJob(void* argument) {
  Job& job = *static_cast<Job*>(argument);
  LoopName metadata_loop;
  LoopName device_loop;
  if (job.through_loops && !(AttachLoop(job.metadata, false, metadata_loop) &&
                             AttachLoop(job.device, true, device_loop))) {
    job.failed_at_loop = true;
    job.error = errno;
    return 0;
  }
  char options[128];
  std::snprintf(options, sizeof options, "device=%s", job.through_loops ? device_loop : job.device);
  const char* source = job.through_loops ? metadata_loop : job.metadata;
  job.error = mount(source, job.target, "erofs", kFlags, options) == 0 ? 0 : errno;
  return 0;
}

Job RunApart(Job job) {
  constexpr size_t kStackSize = 64 << 10;
  std::vector<char> stack(kStackSize);
  Process(Check(clone(DoJob, stack.data() + stack.size(), CLONE_VM | CLONE_VFORK, &job),
                "cannot start a process to mount a layer"))
      .Wait();
  return job;
}

}  // namespace

std::string MountErofs(const Path& metadata, const Path& device, const Path& target,
                       const std::string& driver) {
  // The root's path may have a comma, which would end the option.
  const Fd directory = Open(device.parent_path(), O_PATH | O_DIRECTORY);
  const Path plain_device = PathOfFd(directory.get()) / device.filename();
  const auto attempt = [&](bool through_loops) {
    return RunApart({metadata.c_str(), plain_device.c_str(), target.c_str(), through_loops});
  };
  Job job = attempt(driver == "loop");
  if (job.error == ENOTBLK && driver == "auto") job = attempt(true);
  if (job.error == 0) return job.through_loops ? "loop" : "file";

  if (job.failed_at_loop) {
    Fail("{}; run `modprobe loop`", SystemError(job.error, "cannot set up a loop device").what());
  }
  if (job.error == ENODEV) {
    Fail("this kernel has no EROFS; run `modprobe erofs` (on Ubuntu, from linux-modules-extra)");
  }
  if (job.error == ENOTBLK) {
    Fail("driver=file needs Linux 6.12 or later, and a root on a disk; use driver=loop");
  }
  Fail("{}; `dmesg` has the kernel's reason", SystemError(job.error, "cannot mount EROFS").what());
}

}  // namespace dsec
