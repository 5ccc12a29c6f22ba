// Images that derive from the reference image. Each is written to `fd` as a tar.
#pragma once

#include <functional>
#include <set>
#include <string>

#include "base/fd.h"

namespace dsec {

// The image after so many versions, each with whole files replaced, 1% of its bytes, chosen with a
// fixed seed. Those among `needed` (absolute paths) have to go on working, so they only grow at the
// end.
void WriteVersion(const Path& tar, int version, const std::set<std::string>& needed, int fd);

// A tar of `count` files, whose paths and bytes `file` gives.
void WriteFiles(size_t count,
                const std::function<std::pair<std::string, std::string>(size_t)>& file, int fd);
// A tar with those bytes as "file".
void WriteOneFile(std::string_view bytes, int fd);
// Bytes that do not compress.
std::string SeededBytes(uint64_t seed, size_t size);

// The image, and nine more beneath /extra that share no content with it or each other.
void WriteTenfold(const Path& tar, int fd);

}  // namespace dsec
