// Finds the kernel modules that a guest has to load.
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

// Collects the modules that provide a set of drivers, with their dependencies. It does not need
// depmod's output, which kernel packages lack, and it reads only the modules that it collects.
class DriverSet {
 public:
  // `tree` must outlive this object.
  DriverSet(const UntrustedTree& tree, const std::string& release);

  // Throws kNotFound if the kernel lacks one of the drivers, or a module that one of them needs.
  void Require(const std::vector<std::string>& drivers);
  // Adds all of the drivers or none, and returns whether it added them.
  bool AddIfPresent(const std::vector<std::string>& drivers);

  size_t count() const { return modules_.size(); }
  // Each module comes after the modules that it depends on.
  std::vector<KernelModule> TakeModules() { return std::move(modules_); }

 private:
  void Add(const std::string& name, size_t depth);
  std::string ReadModule(const std::string& name);

  const UntrustedTree& tree_;
  Path directory_;
  std::set<std::string> built_in_;
  std::map<std::string, std::string> paths_;  // Relative to `directory_`, by module name.
  std::vector<KernelModule> modules_;
  size_t bytes_read_ = 0;
};

}  // namespace dsec
