// Looking at, and damaging, the files of a store or a cache.
#pragma once

#include <algorithm>
#include <vector>

#include "base/error.h"
#include "base/files.h"

namespace dsec {

inline std::vector<Path> FilesUnder(const Path& directory) {
  std::vector<Path> files;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(directory)) {
    if (entry.is_regular_file()) files.push_back(entry.path());
  }
  std::ranges::sort(files);
  return files;
}

inline void FlipByte(const Path& file, size_t offset) {
  std::string bytes = ReadFile(file);
  bytes.at(offset) ^= 1;
  WriteFile(file, bytes);
}

// Random bytes do not compress, so they are stored as they are, and can be found.
inline void DamageCopyOf(std::string_view random_bytes, const Path& directory) {
  for (const Path& file : FilesUnder(directory)) {
    const size_t offset = ReadFile(file).find(random_bytes.substr(0, 32));
    if (offset == std::string::npos) continue;
    FlipByte(file, offset);
    return;
  }
  Fail("{} has no copy of those bytes", directory.native());
}

}  // namespace dsec
