// Makes several nodes answer as one server. docs/cluster.md is the manual, and docs/architecture.md
// explains the design.
#pragma once

#include "launcher/api/server.h"
#include "launcher/fleet/options.h"

namespace dsec {

std::unique_ptr<Fleet> MakeFleet(const FleetOptions& options, ApiContext& context,
                                 const Path& directory);

}  // namespace dsec
