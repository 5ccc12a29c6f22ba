// How a guest directory says which of its files make up a kernel.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/fd.h"

namespace dsec {

// Where in a guest directory the records are, and that of the kernel which `dsec prepare-vm` made.
constexpr const char* kKernelsFolder = "kernels";
constexpr const char* kNodesKernel = "node.json";

// Files lie beside the record, and are named by their SHA-256.
struct KernelRecord {
  std::string release;  // Empty for a tree that has no kernel.
  std::string image;
  std::vector<std::pair<std::string, std::string>> modules;  // Names and files, in load order.
  bool has_pmem = false;
  bool has_damon_reclaim = false;

  std::vector<std::string> Files() const;
  std::string Encode() const;
};

// Nothing if it is absent. Throws kDamaged if it is of another version, or one of its files is
// gone.
std::optional<KernelRecord> ReadKernelRecord(const Path& path);

}  // namespace dsec
