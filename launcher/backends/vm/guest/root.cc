#include "launcher/backends/vm/guest/root.h"

#include <sys/mount.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "base/files.h"
#include "base/mount.h"
#include "fs/client/overlay.h"
#include "launcher/agent/transfers.h"
#include "launcher/backends/vm/guest/boot.h"
#include "launcher/container/file_tree.h"
#include "launcher/limits/disk.h"

namespace dsec::guest {
namespace {

const Path kDisk = "/disk";

Path MountDisk(const std::string& address, Path place, const char* type, unsigned long flags,
               const char* options) {
  MakeDirectories(place, 0700);
  Mount(FindDisk(address), place, type, flags, options).Release();
  return place;
}

}  // namespace

Fd MountRoot(const Start& start, std::optional<OwnerMapping> owners) {
  MountDisk(start.disk, kDisk, "ext4", MS_NOATIME,
            "noinit_itable,no_prefetch_block_bitmaps,nobarrier,inode_readahead_blks=0,"
            "errors=continue");
  // The scratch directory is on the disk, because before Linux 6.3 a tmpfs supports neither
  // id-mapped mounts nor user xattrs.
  OverlayPlan plan{.source = "dsec",
                   .directories = start.directories,
                   .scratch = kDisk / "scratch",
                   .writable = {{kDisk / kUpperOnDisk, kDisk / "work"}},
                   .attributes = owners ? MOUNT_ATTR_NODEV : 0U,
                   .owners = owners};
  for (const std::string& layer : start.layers) {
    plan.layers.push_back(CloneMount(MountDisk(layer, Path("/layers") / layer, "erofs", MS_RDONLY,
                                               start.dax ? "dax=always" : "")));
  }
  return MountOverlay(plan);
}

Path DirectoryOnDisk(const std::string& name) {
  MakeDirectories(kDisk / name, 0710);
  return kDisk / name;
}

void SyncDisk() {
  // Remember the failure, because the kernel reports it only to the first caller that syncs.
  static bool lost_writes = false;
  lost_writes = lost_writes || syncfs(Open(kDisk, O_RDONLY).get()) != 0;
  if (lost_writes) Fail("{}", kLostWrites);
}

LayerPacker::LayerPacker() {
  SyncDisk();
  Pipe tar = MakePipe();
  Pipe errors = MakePipe();
  const pid_t pid = Check(fork(), "cannot pack the writable layer");
  if (pid == 0) {
    try {
      Check(dup2(tar.write_end.get(), STDOUT_FILENO), "cannot pack the writable layer");
      agent::SendLayer(kDisk / kUpperOnDisk);
      _exit(0);
    } catch (const std::exception& error) {
      BestEffort([&] { WriteAll(errors.write_end.get(), error.what(), "a pipe"); });
      _exit(1);
    }
  }
  writer_ = Process(pid);
  tar_ = std::move(tar.read_end);
  errors_ = std::move(errors.read_end);
}

std::vector<std::string> LayerPacker::BackendPaths() { return MountPointsIn(kDisk / kUpperOnDisk); }

std::string LayerPacker::Read() {
  std::string part(agent::kPieceBytes, '\0');
  part.resize(ReadUpTo(tar_.get(), part, "the writable layer"));
  if (part.empty() && writer_.Wait() != 0) {
    Fail(ErrorKind::kContent, "cannot pack what the sandbox wrote: {}",
         ReadToEnd(errors_.get(), "a pipe"));
  }
  return part;
}

}  // namespace dsec::guest
