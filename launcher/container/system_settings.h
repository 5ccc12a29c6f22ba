// A sandbox's hostname, /dev/shm size, ulimits and network files in /etc. These do not depend on
// who starts the sandbox, or how.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "base/units.h"
#include "launcher/agent/ulimits.h"

namespace dsec {

// The files that DSec provides in a sandbox's /etc, as a map from name to content.
using NetworkFiles = std::map<std::string, std::string>;

struct SystemSettings {
  std::string hostname;  // Random if it is empty.
  uint64_t shm_bytes = 64 * kMiB;
  Ulimits ulimits;
  std::vector<std::string> added_hosts;  // Each is NAME=ADDRESS or NAME:ADDRESS.
  // For a fork of a sandbox: the files that the original had.
  NetworkFiles inherited_files;

  // Throws a usage error if a setting is invalid.
  void Check() const;
  // Returns a copy that has a hostname, choosing a random one if none is set.
  SystemSettings Named() const;
  NetworkFiles Files() const;

  static void Fields(auto& self, auto& visit) {
    visit(self.hostname, self.shm_bytes, self.ulimits, self.added_hosts, self.inherited_files);
  }
};

}  // namespace dsec
