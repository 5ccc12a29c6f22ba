#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "launcher/backends/vm/boot/untrusted_tree.h"

namespace dsec {

struct KernelModule {
  std::string name;
  std::string bytes;  // Not compressed.
};

// Gathers the modules that a kernel must load to have some drivers. It needs no output of depmod,
// which a package does not hold, and reads only the modules that it gathers.
class DriverSet {
 public:
  // `tree` must outlive this.
  DriverSet(const UntrustedTree& tree, const std::string& release);

  // Throws kNotFound if the kernel lacks one of them, or a module that one depends on.
  void Require(const std::vector<std::string>& drivers);
  // Adds all of them or none, and returns which.
  bool AddIfPresent(const std::vector<std::string>& drivers);

  // Each comes after those that it depends on.
  std::vector<KernelModule> TakeModules() { return std::move(modules_); }

 private:
  void Add(const std::string& name, size_t depth);
  std::string ReadModule(const std::string& name);

  const UntrustedTree& tree_;
  Path directory_;
  std::set<std::string> built_in_;
  std::map<std::string, std::string> paths_;  // By name, below the directory.
  std::vector<KernelModule> modules_;
  size_t bytes_read_ = 0;
};

}  // namespace dsec
