// Seeded test data. A seed gives the same result on every machine.
#pragma once

#include <cstdint>
#include <string>

#include "base/fd.h"

namespace dsec {

// Bytes that do not compress.
std::string RandomBytes(uint64_t seed, size_t size);
// Bytes that compress to about half.
std::string RandomText(uint64_t seed, size_t size);

struct RandomTreeOptions {
  size_t entries = 200;
  // Also allows hard links to devices and pipes. Turn it off for tar programs, which keep neither.
  bool sockets = true;
};

// Makes the directory `root` and fills it with a few MiB: every file type, odd names, owners and
// modes, nanosecond times, hard links, xattrs, ACLs, capabilities, holes, and a directory "many"
// of several blocks. Needs root.
void MakeRandomTree(const Path& root, uint64_t seed, const RandomTreeOptions& options = {});

}  // namespace dsec
