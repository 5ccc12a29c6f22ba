// Images that derive from the reference image. Each is written to `fd` as a tar.
#pragma once

#include <set>
#include <string>

#include "base/fd.h"

namespace dsec {

// The image with whole files replaced, 1% of its bytes, chosen with a fixed seed. Those among
// `needed` (absolute paths) have to go on working, so they only grow at the end.
void WriteNextVersion(const Path& tar, const std::set<std::string>& needed, int fd);

// The image, and nine more beneath /extra that share no content with it or each other.
void WriteTenfold(const Path& tar, int fd);

}  // namespace dsec
