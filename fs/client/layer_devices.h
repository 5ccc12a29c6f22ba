// Provides an environment's layers as files, for a VM to attach as devices.
#pragma once

#include <string>
#include <vector>

#include "fs/client/environment_mount.h"
#include "layerstore/format/merge.h"

namespace dsec {

// A layer's file is padded to a power of two, and to at least this size. With few distinct sizes,
// more VMs can share a template.
constexpr uint64_t kLeastLayerDeviceBytes = 64 * kMiB;

struct LayerDevices {
  struct Layer {
    // A detached, read-only mount of one file that any user can read. The file holds the layer's
    // flat form followed by zeros. It can be mapped shared, and all mappings use one page cache.
    Fd file;
    uint64_t bytes = 0;
  };
  std::vector<Layer> layers;  // Bottom first.
  // The directories for the OverlayPlan that the guest mounts.
  std::vector<Composition::Directory> directories;

  // A detached mount of a small tmpfs with mode 755. The daemon serves the files for as long as
  // this mount is open or attached anywhere.
  Fd anchor;
  std::string lease;
};

// Uses these fields of `options`: root, stores, environment, user, linger, command, profile_from
// and record. Requires root. Starts the node's daemon if it is not running.
LayerDevices AcquireLayerDevices(const MountOptions& options);

// Like AcquireLayerDevices(), but each layer's `file` is a detached mount of its tree, for a
// program that stacks them itself.
LayerDevices AcquireLayerMounts(const MountOptions& options);

}  // namespace dsec
