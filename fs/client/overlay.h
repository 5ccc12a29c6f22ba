#pragma once

#include <optional>
#include <string>
#include <vector>

#include "fs/client/environment_mount.h"
#include "layerstore/format/merge.h"

namespace dsec {

struct OverlayPlan {
  std::string source;      // What the mount table shows.
  std::vector<Fd> layers;  // Detached mounts, bottom first.
  std::vector<Composition::Directory> directories;
  Path scratch;  // A directory that does not exist yet. Whoever made the plan removes it.

  struct Writable {
    Path upper;
    Path work;  // Beside `upper`.
    bool durable = false;
    int disk = -1;  // The detached mount whose top has both, if it is one.
  };
  std::optional<Writable> writable;

  uint64_t attributes = 0;
  std::optional<OwnerMapping> owners;
};

// Returns the overlay as a detached mount. No other mount appears in any namespace of the caller's.
Fd MountOverlay(const OverlayPlan& plan);

// Whether an overlay that is mounted anywhere on the machine, by anyone, writes to `directory` or
// to one above it. It says no on a filesystem that has no file handles, where the kernel cannot
// tell, and nothing if it cannot ask.
// `directory` is absolute, and need not exist. `scratch` must exist, and is left as it is.
std::optional<bool> IsWritableLayerInUse(Path directory, const Path& scratch);

// The writable layer of the mount that had this `scratch`.
Path WritableLayerOf(const Path& scratch);

// Overlayfs's own directory for a writable layer that is kept. Each lease has a new one.
Path WorkDirectoryFor(const Path& upper, const std::string& lease);

}  // namespace dsec
