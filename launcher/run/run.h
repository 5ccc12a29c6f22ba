// One command in a new sandbox, from mount to clean-up, with no server.
#pragma once

#include <functional>
#include <optional>

#include "base/units.h"
#include "fs/client/environment_mount.h"
#include "launcher/agent/process_spec.h"
#include "launcher/container/one_shot_container.h"

namespace dsec {

struct RunRequest {
  // Its `owners`, `attributes` and `command` are filled in here.
  MountOptions mount;
  ProcessOptions process;
  SystemSettings system;
  bool forward_input = false;
  bool terminal = false;
  // Counts from the command's start.
  std::optional<Duration> timeout;
};

// Runs the command on our own streams and signals, so no other thread may be running. `afterwards`
// is called when the sandbox has ended and its environment is still mounted.
Outcome RunSandbox(const RunRequest& request,
                   const std::function<void(EnvironmentMount&, const Outcome&)>& afterwards = {});

}  // namespace dsec
