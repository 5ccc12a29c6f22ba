// What every container's pid 1 does first. `control`, which is above 2, speaks protocol.h.
#pragma once

#include <functional>
#include <string>

#include "base/socket.h"

namespace dsec {

// Drops all that came from the host, makes the other namespaces, and waits for its ids. From then
// on nothing inside can signal it, trace it or open what it holds.
void LeaveHostAndBecomeRoot(int control);

void RaiseLoopback();

// Makes the caller's cgroup the top one that it sees.
void HideHostsCgroups();

// Exits if `control` has closed.
Message Hear(int control);

// If `steps` throws, this reports the error and never returns.
void SetUpOrReport(int control, const std::function<void()>& steps);

}  // namespace dsec
