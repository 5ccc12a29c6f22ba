// Keeps Docker from saving or pushing an image whose layers it never downloaded.
//
// `docker save` would leave those layers out of its archive, and report success. It asks no
// snapshotter, so the only place to stop it is an authorization plug-in.
#pragma once

#include "base/cleanup.h"
#include "fs/snapshotter/snapshotter.h"

namespace dsec {

// Serves the plug-in "dsec" until the result is destroyed. `snapshotter` must outlive it.
[[nodiscard]] Cleanup ServeDockerGuard(const Snapshotter& snapshotter);

}  // namespace dsec
