// The JSON record that says which files in a guest directory make up a kernel.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/fd.h"

namespace dsec {

// The subdirectory that holds the records, and the record that `dsec prepare-vm` writes.
constexpr const char* kKernelsFolder = "kernels";
constexpr const char* kNodesKernel = "node.json";

// The files lie beside the record, and are named by their SHA-256 digests.
struct KernelRecord {
  std::string release;  // Empty for a tree that has no kernel.
  std::string image;
  std::vector<std::pair<std::string, std::string>> modules;  // Names and files, in load order.
  bool has_pmem = false;
  bool has_damon_reclaim = false;
  std::vector<std::pair<std::string, std::string>> engine_modules;

  // Whether the kernel can map layers with DAX and stay correct. Before Linux 6.15, a write to
  // another process's DAX page, such as a breakpoint, fills the page with the wrong bytes.
  bool CanUseDax() const;
  std::vector<std::string> Files() const;
  std::string Encode() const;
};

// Returns nothing if the record is absent. Throws kDamaged if the record has another format
// version, or if one of its files is missing.
std::optional<KernelRecord> ReadKernelRecord(const Path& path);

}  // namespace dsec
