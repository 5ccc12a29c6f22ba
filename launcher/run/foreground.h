// Makes a container's command behave as if it were this process: same streams, signals and status.
#pragma once

#include <optional>

#include "base/units.h"
#include "launcher/agent/process_spec.h"
#include "launcher/container/one_shot_container.h"

namespace dsec {

// The layout that suits our own output and errors.
StreamLayout ChooseStreamLayout(bool terminal);

// Starts the command of a container that is prepared, and stays with it until the container has
// ended and all its output is written. No other thread may be running.
Outcome RunInForeground(OneShotContainer& container, CommandStreams streams,
                        std::optional<Duration> timeout);

}  // namespace dsec
