// Mounts the layers of lazy snapshots while containers need them.
#pragma once

#include <map>
#include <set>

#include "base/claims.h"
#include "fs/client/environment_mount.h"
#include "fs/snapshotter/snapshot.h"

namespace dsec {

// A snapshot's layers are attached inside a small tmpfs, to which the daemon's lease is bound. The
// mounts outlive this process, and all that is known of them is in that tmpfs. Safe for concurrent
// use.
class LazyMounts {
 public:
  // `usual` has the options that all mounts share.
  explicit LazyMounts(MountOptions usual) : usual_(std::move(usual)) {}

  // Where the layers are mounted for a lazy snapshot in `directory`. Unpacking gets mounts of its
  // own, for which nothing is prefetched.
  static Path PlaceIn(const Path& directory, bool for_unpacking) {
    return directory / (for_unpacking ? "u" : "m");
  }

  // Mounts the layers unless they are mounted, and returns the overlay's lower directories, top
  // first.
  std::vector<Path> Ensure(const Snapshot& lazy, const Path& directory, bool for_unpacking);
  // Takes over what an earlier process has left in `directory`.
  void Adopt(const Path& directory);
  // Unmounts each place that is not in `needed`, and that nobody has asked for within `idle`.
  void ReleaseAllBut(const std::set<Path>& needed, Duration idle);
  void ReleaseAllIn(const Path& directory);

 private:
  void Release(const Path& place, Duration idle);

  const MountOptions usual_;
  Claims<Path> changing_;
  std::mutex mutex_;
  std::map<Path, Clock::time_point> last_used_;
};

}  // namespace dsec
