// Predicts what the dynamic loader reads of a program or a shared library.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "layerstore/backends/object_store.h"

namespace dsec {

// A file that is being examined. Its content may be anything.
struct ElfFile {
  uint64_t size = 0;
  // Returns the bytes of a range that lies within the file. It may block, and may throw.
  std::function<std::string(const ByteRange&)> read;
  // Is told of each range of the file that the loader will read, as soon as that is known.
  std::function<void(const ByteRange&)> expect;
};

// Returns the names of the interpreter and the libraries that the file needs, without directories.
// There are none unless it is a 64-bit ELF file that is linked dynamically.
std::vector<std::string> PredictLoading(const ElfFile& file);

}  // namespace dsec
