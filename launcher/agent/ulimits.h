// The kernel's limits on each process of a command.
#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace dsec {

struct Ulimit {
  static constexpr int64_t kUnlimited = -1;

  int64_t soft = 0;
  int64_t hard = 0;

  static void Fields(auto& self, auto& visit) { visit(self.soft, self.hard); }
};

// By Docker's names, such as "nofile". Those that are left out have fixed defaults.
using Ulimits = std::map<std::string, Ulimit>;

// NAME=SOFT[:HARD]. These three throw usage errors.
std::pair<std::string, Ulimit> ParseUlimit(std::string_view text);
void CheckUlimits(const Ulimits& ulimits);
// For a container, which can have no more than this process could give itself.
void CheckUlimitsOnThisMachine(const Ulimits& ulimits);

// Raises our hard limits as far as we may. A container cannot do that for itself.
void WidenOwnUlimits();
// Sets all of ours. A default gives way to a lower hard limit.
void ApplyUlimits(const Ulimits& ulimits);

}  // namespace dsec
