// Makes a command on a server behave as if it were this process: same streams, signals and status.
#pragma once

#include <optional>
#include <string>

#include "launcher/run/run.h"
#include "tools/dsec/client/api.h"

namespace dsec {

// `request.mount` is not used. No other thread may be running.
Outcome RunOnServer(Api& api, const std::string& id, const RunRequest& request,
                    const std::optional<std::string>& key = {});

}  // namespace dsec
