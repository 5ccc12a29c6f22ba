// Runs one command in a container that this process makes itself. Such a container has the same
// init as a server's, but no cgroup, disk or network of its own, so it starts fastest.
#pragma once

#include <functional>

#include "fs/client/environment_mount.h"
#include "launcher/container/system_settings.h"
#include "launcher/run/foreground.h"

namespace dsec {

// Mounts the environment, runs the command in the foreground, and removes the container. No other
// thread may be running. `afterwards` is called while the environment is still mounted.
Outcome RunInPlainContainer(
    MountOptions mount, const SystemSettings& system, const ForegroundOptions& options,
    const std::function<void(EnvironmentMount&, const Outcome&)>& afterwards = {});

}  // namespace dsec
