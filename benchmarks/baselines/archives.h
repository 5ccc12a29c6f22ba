// The conventional way to ship an image: as a compressed tar that is pulled whole.
#pragma once

#include <string>

#include "base/fd.h"
#include "benchmarks/harness/sample.h"

namespace dsec {

// Both formats use their program's default compression level, as the layers in registries do.
constexpr const char* kTarGz = "tar.gz";
constexpr const char* kTarZst = "tar.zst";

void MakeTar(const Path& tree, const Path& tar);
void Compress(const Path& tar, const std::string& format, const Path& archive);
void Unpack(const Path& tar, const Path& tree);

// Streams the archive at `url` into `tree`, which must exist. The URL's suffix gives the format.
Sample Pull(const std::string& url, const Path& tree);

}  // namespace dsec
