// Images that a local Docker daemon has.
#pragma once

#include "builder/oci/blobs.h"

namespace dsec {

// Asks the daemon at DOCKER_HOST, or at its usual socket. The image is exported only once one of
// its layers is opened. `name` must be a valid ImageReference.
Image ReadFromDaemon(const std::string& name, const std::optional<Platform>& platform,
                     const Tick& tick);

}  // namespace dsec
