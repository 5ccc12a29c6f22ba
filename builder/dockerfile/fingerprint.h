// Tells whether a Dockerfile's build has the same input as an earlier one.
#pragma once

#include "base/fd.h"
#include "builder/oci/blobs.h"

namespace dsec {

// Covers `settings`, and the names, modes and bytes of everything in `context`. Like Docker's
// cache, it ignores times and owners. Returns nothing if a file cannot be read, which need not fail
// the build, since .dockerignore may leave that file out.
std::optional<Digest> FingerprintOfBuild(const Path& context,
                                         const std::vector<std::string>& settings,
                                         const Tick& tick);

}  // namespace dsec
