#include "fs/mount/erofs_mount.h"

#include <sys/ioctl.h>
#include <sys/mount.h>
#include <unistd.h>

#include <cstdio>

#include "base/error.h"
#include "base/files.h"
#include "base/units.h"
#include "fs/layer/child_process.h"

namespace dsec {
namespace {

constexpr unsigned long kFlags = MS_RDONLY | MS_NODEV | MS_NOSUID;

// O_DIRECT reads must be a multiple of this size, as on most disks.
constexpr uint32_t kSectorSize = 512;
// A loop device reads megabytes ahead by default, and all of that would have to be fetched.
constexpr unsigned long kReadAheadSectors = 128 * kKiB / kSectorSize;

struct MountAttempt {
  const char* metadata;
  const char* device_directory;
  const char* device_name;
  const char* target;
  bool through_loops;
  bool failed_at_loop = false;
  int error = EINTR;
};

Loop AttachTo(const char* path, LoopIo io) {
  const Fd file(open(path, O_RDONLY | O_CLOEXEC | (io == LoopIo::kDirect ? O_DIRECT : 0)));
  return file ? AttachLoop(file.get(), io, kSectorSize) : Loop();
}

// Returns the errno, or 0.
int TryMount(MountAttempt& job) {
  // Name the device through a descriptor, because a comma in the root's path would end the mount
  // option.
  const int directory = open(job.device_directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
  if (directory < 0) return errno;
  char device[64];
  std::snprintf(device, sizeof device, "/proc/self/fd/%d/%s", directory, job.device_name);
  char options[128];
  const auto mount_from = [&](const char* metadata, const char* data) {
    std::snprintf(options, sizeof options, "device=%s", data);
    return mount(metadata, job.target, "erofs", kFlags, options) == 0 ? 0 : errno;
  };
  if (!job.through_loops) return mount_from(job.metadata, device);

  // With direct I/O, the loop device runs reads in parallel.
  const Loop data = AttachTo(device, LoopIo::kDirect);
  job.failed_at_loop = !data.device;
  return job.failed_at_loop ? errno : mount_from(job.metadata, data.path.data());
}

}  // namespace

std::string MountErofs(const Path& metadata, Loop metadata_loop, const Path& device,
                       const Path& target, const std::string& driver) {
  const Path directory = device.parent_path();
  const Path name = device.filename();
  const auto attempt = [&](bool through_loops) {
    MountAttempt job{through_loops ? metadata_loop.path.data() : metadata.c_str(),
                     directory.c_str(), name.c_str(), target.c_str(), through_loops};
    RunInChildProcess([&job] { job.error = TryMount(job); });
    return job;
  };
  // Loop devices come first, since EROFS refuses O_DIRECT on a mount straight from files.
  if (!metadata_loop.device) metadata_loop = AttachTo(metadata.c_str(), LoopIo::kCached);
  MountAttempt job{.failed_at_loop = true, .error = errno};
  if (metadata_loop.device) {
    ioctl(metadata_loop.device.get(), BLKRASET, kReadAheadSectors);
    job = attempt(true);
  }
  if (job.failed_at_loop && driver != "loop") {
    if (const MountAttempt from_files = attempt(false); from_files.error != ENOTBLK)
      job = from_files;
  }
  if (job.error == 0) return job.through_loops ? "loop" : "file";

  if (job.failed_at_loop) {
    Fail("{}; run `modprobe loop`", SystemError(job.error, "cannot set up a loop device").what());
  }
  if (job.error == ENODEV) {
    Fail(
        "this kernel has no EROFS; run `modprobe erofs` (on Ubuntu, from linux-modules-extra), or "
        "mount with driver=fuse");
  }
  Fail("{}; `dmesg` has the kernel's reason", SystemError(job.error, "cannot mount EROFS").what());
}

void MountFlatFile(const Path& file, const Path& target) {
  WriteFile(target, "", 0400);
  int error = EINTR;
  RunInChildProcess([&] {
    error = mount(file.c_str(), target.c_str(), nullptr, MS_BIND, nullptr) == 0 ? 0 : errno;
  });
  if (error != 0) throw SystemError(error, "cannot mount the flat file");
}

void UnmountLayer(const Path& target) {
  const auto unmount = [&target] {
    umount2(target.c_str(), MNT_DETACH | UMOUNT_NOFOLLOW);
    std::remove(target.c_str());  // This also unmounts it from namespaces that copied ours.
  };
  if (!BestEffort([&] { RunInChildProcess(unmount); })) unmount();
}

}  // namespace dsec
