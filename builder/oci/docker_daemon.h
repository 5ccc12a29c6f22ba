// Reads images from a local Docker daemon.
#pragma once

#include "builder/oci/blobs.h"

namespace dsec {

// Asks the daemon at DOCKER_HOST, or at the default socket. The daemon exports the image only when
// one of its layers is first opened. `name` must be a valid ImageReference.
Image ReadFromDaemon(const std::string& name, const std::optional<Platform>& platform,
                     const Tick& tick);

}  // namespace dsec
