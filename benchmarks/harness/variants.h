// Generates test images, most of them from the reference image. Each is written to `fd` as a tar.
#pragma once

#include <functional>
#include <set>
#include <string>

#include "base/fd.h"

namespace dsec {

// Writes the image as it is after `version` updates. Each update replaces whole files that make up
// 1% of the image's bytes, chosen with a fixed seed. The files in `needed` (absolute paths) must
// keep working, so they are only appended to.
void WriteVersion(const Path& tar, int version, const std::set<std::string>& needed, int fd);

// Writes `count` files, whose paths and contents `file` returns.
void WriteFiles(size_t count,
                const std::function<std::pair<std::string, std::string>(size_t)>& file, int fd);
// Writes a single file named "file".
void WriteOneFile(std::string_view bytes, int fd);
// Returns reproducible random bytes, which do not compress.
std::string SeededBytes(uint64_t seed, size_t size);

// Writes the image, and nine more below /extra that share no content with it or with each other.
void WriteTenfold(const Path& tar, int fd);

}  // namespace dsec
