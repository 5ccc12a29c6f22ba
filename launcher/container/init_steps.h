// The first steps of every container's pid 1. In all of them, `control` is the socket for the
// messages of protocol.h, and must be a descriptor above 2.
#pragma once

#include <functional>
#include <string>

#include "base/socket.h"

namespace dsec {

// Drops everything inherited from the host, creates the remaining namespaces, and waits until its
// ids are mapped. From then on, nothing in the container can signal or trace this process, or open
// its descriptors.
void LeaveHostAndBecomeRoot(int control);

void RaiseLoopback();

// Enters a new cgroup namespace, so that the caller sees its own cgroup as the root.
void HideHostsCgroups();

// Waits for the next message. Exits the process if `control` has closed.
Message ReceiveOrExit(int control);

// Runs `steps`. If that throws, reports the error on `control` and never returns.
void SetUpOrReport(int control, const std::function<void()>& steps);

}  // namespace dsec
