// Images the usual way: as compressed tars, pulled whole.
#pragma once

#include <string>

#include "base/fd.h"
#include "benchmarks/harness/sample.h"

namespace dsec {

// These are made at their programs' default levels, as registries' layers are.
constexpr const char* kTarGz = "tar.gz";
constexpr const char* kTarZst = "tar.zst";

void MakeTar(const Path& tree, const Path& tar);
void Compress(const Path& tar, const std::string& format, const Path& archive);
void Unpack(const Path& tar, const Path& tree);

// Streams the archive at `url` into `tree`, which must exist. Its name ends in its format.
Sample Pull(const std::string& url, const Path& tree);

}  // namespace dsec
