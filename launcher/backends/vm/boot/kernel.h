// Reads a kernel, and the modules that a guest needs, from a directory tree.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "launcher/backends/vm/boot/drivers.h"

namespace dsec {

struct Kernel {
  std::string release;
  std::string image;
  std::vector<KernelModule> modules;  // In load order.
  // A guest loads these only for a container engine.
  std::vector<KernelModule> engine_modules;
  bool has_pmem = false;
  bool has_damon_reclaim = false;
};

// Reads the newest /boot/vmlinuz-* in an untrusted directory. Returns nothing if there is none.
std::optional<Kernel> ReadNewestKernel(int directory);

}  // namespace dsec
