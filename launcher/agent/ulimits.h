// Parses, checks and applies ulimits: the kernel's limits on each process of a command.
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

// The keys are Docker's names, such as "nofile". Limits that are not listed get fixed defaults.
using Ulimits = std::map<std::string, Ulimit>;

// Parses NAME=SOFT[:HARD]. This and the two checks below throw usage errors.
std::pair<std::string, Ulimit> ParseUlimit(std::string_view text);
void CheckUlimits(const Ulimits& ulimits);
// Checks that this process could raise its own limits that high, since a container can get no more.
void CheckUlimitsOnThisMachine(const Ulimits& ulimits);

// Raises this process's hard limits as far as allowed. A container cannot do that for itself.
void WidenOwnUlimits();
// Sets every ulimit of this process. A default that exceeds the current hard limit is lowered to
// it.
void ApplyUlimits(const Ulimits& ulimits);

}  // namespace dsec
