// Runs a baseline's job in a chroot, which gives it its own root without a container's other costs.
#pragma once

#include "base/files.h"
#include "base/mount.h"
#include "benchmarks/harness/job.h"
#include "benchmarks/harness/session.h"

namespace dsec {

// A view of a tree, with /proc and /dev. The tree itself is never changed.
class Chroot {
 public:
  enum class Writes {
    kToTmp,      // Only /tmp can be written, and reads go straight to the tree.
    kToOverlay,  // Anything can be written.
  };

  Chroot(const Session& session, const Path& tree, Writes writes);

  const Path& root() const { return root_.target(); }
  Sample Run(const Job& job) const;

 private:
  TemporaryDirectory directory_;
  Mount root_;
};

// Mounts an overlay of `lower` at `directory`/root. What is written there is also kept in
// `directory`.
Mount MountOverlay(const Path& lower, const Path& directory);

}  // namespace dsec
