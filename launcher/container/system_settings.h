// What a sandbox's programs find around them, apart from its files and limits. It is the same
// whoever starts the sandbox, and in whichever way.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "base/units.h"
#include "launcher/agent/ulimits.h"

namespace dsec {

// The content of the files in /etc that a sandbox has of its own, by name.
using NetworkFiles = std::map<std::string, std::string>;

struct SystemSettings {
  std::string hostname;  // Random if it is empty.
  uint64_t shm_bytes = 64 * kMiB;
  Ulimits ulimits;
  std::vector<std::string> added_hosts;  // Each is NAME=ADDRESS or NAME:ADDRESS.
  // For a copy of a sandbox: those that its original had.
  NetworkFiles inherited_files;

  // Throws a usage error.
  void Check() const;
  // The same, with a hostname.
  SystemSettings Named() const;
  NetworkFiles Files() const;

  static void Fields(auto& self, auto& visit) {
    visit(self.hostname, self.shm_bytes, self.ulimits, self.added_hosts, self.inherited_files);
  }
};

}  // namespace dsec
