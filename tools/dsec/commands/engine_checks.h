// The checks that `dsec doctor` makes of containerd's and Docker's configuration.
#pragma once

#include <optional>

#include "fs/client/node_checks.h"

namespace dsec {

// Files that are not given are looked for in their usual places.
struct EngineFiles {
  std::optional<std::string> containerd;
  std::optional<std::string> docker;
};

// An engine that is not installed gets no finding. DSec works without either, so a problem is only
// a warning. Its remedy has the missing lines after its first.
std::vector<Finding> CheckEngines(const EngineFiles& files);

}  // namespace dsec
