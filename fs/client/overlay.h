// Stacks mounted layers and a writable layer with overlayfs.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "fs/client/environment_mount.h"
#include "layerstore/format/merge.h"

namespace dsec {

struct OverlayPlan {
  std::string source;      // The source name to show in the mount table.
  std::vector<Fd> layers;  // Detached mounts, bottom first.
  std::vector<Composition::Directory> directories;
  // A directory that does not exist yet. MountOverlay() creates it, and the caller removes it.
  Path scratch;

  struct Writable {
    Path upper;
    Path work;  // Must have the same parent as `upper`.
    bool durable = false;
    int disk = -1;  // If set, a detached mount whose root directory contains `upper` and `work`.
  };
  std::optional<Writable> writable;

  uint64_t attributes = 0;
  std::optional<OwnerMapping> owners;
};

// Returns the overlay as a detached mount. Nothing is mounted in the caller's mount namespace.
Fd MountOverlay(const OverlayPlan& plan);

// Makes the top layer of a composition in the existing directory `top`.
void WriteDirectories(const Path& top, std::span<const Composition::Directory> directories);

// Whether any overlay on the machine, whoever mounted it, has `directory` or one of its parents as
// its writable layer. Returns false on a filesystem without file handles, where the kernel cannot
// tell, and nothing if the check itself fails. `directory` must be absolute but need not exist.
// `scratch` must exist, and is not changed.
std::optional<bool> IsWritableLayerInUse(Path directory, const Path& scratch);

// Returns the writable layer of the mount whose plan had this `scratch`.
Path WritableLayerOf(const Path& scratch);

// Returns the overlayfs work directory for a persistent writable layer. Each lease has a new one.
Path WorkDirectoryFor(const Path& upper, const std::string& lease);

}  // namespace dsec
