// Many nodes as one. docs/cluster.md is the manual, and docs/architecture.md has the reasons.
#pragma once

#include "launcher/api/server.h"
#include "launcher/fleet/options.h"

namespace dsec {

std::unique_ptr<Fleet> MakeFleet(const FleetOptions& options, ApiContext& context,
                                 const Path& directory);

}  // namespace dsec
