// Serves a Snapshotter to containerd over gRPC.
#pragma once

#include "base/cleanup.h"
#include "fs/snapshotter/snapshotter.h"

namespace dsec {

// Serves on the Unix socket at `socket`, which only root may use, until the result is destroyed.
[[nodiscard]] Cleanup ServeSnapshots(Snapshotter& snapshotter, const Path& socket);

}  // namespace dsec
