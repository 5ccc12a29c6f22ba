#pragma once

#include <optional>
#include <string>
#include <vector>

#include "launcher/backends/vm/boot/drivers.h"

namespace dsec {

// What a guest needs of a kernel's files.
struct Kernel {
  std::string release;
  std::string image;
  std::vector<KernelModule> modules;  // In the order in which they load.
  bool has_pmem = false;
  bool has_damon_reclaim = false;
};

// The newest /boot/vmlinuz-* in a directory that is not trusted, or nothing if there is none.
std::optional<Kernel> ReadNewestKernel(int directory);

}  // namespace dsec
