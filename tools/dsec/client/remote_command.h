// Runs a command in a server's sandbox, in the foreground of this process.
#pragma once

#include <optional>
#include <string>

#include "launcher/run/foreground.h"
#include "tools/dsec/client/api.h"

namespace dsec {

// If the sandbox already has a command with `key`, this joins it instead of starting another.
Outcome RunOnServer(Api& api, const std::string& id, const ForegroundOptions& options,
                    const std::optional<std::string>& key = {});

}  // namespace dsec
