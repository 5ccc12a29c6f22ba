// An environment's layers as files, for a VM to mount.
#pragma once

#include <string>
#include <vector>

#include "fs/client/environment_mount.h"
#include "layerstore/format/merge.h"

namespace dsec {

// A layer's file is as long as the least power of two that holds it, and no shorter than this.
// Few sizes let VMs share templates.
constexpr uint64_t kLeastLayerDeviceBytes = 64 * kMiB;

struct LayerDevices {
  struct Layer {
    // A detached, read-only mount of one file that any user can read: the layer's flat form, and
    // then zeros. It can be mapped shared, and everyone's mappings share one page cache.
    Fd file;
    uint64_t bytes = 0;
  };
  std::vector<Layer> layers;  // Bottom first.
  // For the guest's OverlayPlan.
  std::vector<Composition::Directory> directories;

  // The daemon serves the files for as long as this detached mount, a small tmpfs of mode 755, is
  // open or attached anywhere.
  Fd anchor;
  std::string lease;
};

// Of `options` it takes the root, stores, environment, user, linger, command, profile_from and
// record. Needs root. Starts the node's daemon if it is not running.
LayerDevices AcquireLayerDevices(const MountOptions& options);

}  // namespace dsec
