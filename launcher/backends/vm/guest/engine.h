// Prepares a full VM for Docker, if its environment has Docker.
#pragma once

#include "launcher/backends/vm/guest/boot.h"

namespace dsec::guest {

class EngineSupport {
 public:
  // Call this while the VM's disk is still in reach.
  explicit EngineSupport(std::vector<Driver> drivers);

  // Call this in the sandbox's root. It does nothing unless `search_path` has dockerd.
  void SetUp(const std::string& search_path) &&;

 private:
  std::vector<Driver> drivers_;
  std::vector<std::pair<Path, Fd>> storage_;
};

}  // namespace dsec::guest
