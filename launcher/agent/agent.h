// A sandbox's pid 1, on every backend. It starts jobs, keeps their output and results, and enforces
// their timeouts, whether or not the node is there. It never reads the image itself, and is outside
// the sandbox's limits, so nothing that a command does can stall it.
#pragma once

#include "launcher/agent/resources.h"

namespace dsec::agent {

// Speaks protocol.h on `connection`, and later on whichever `listener` accepted last. Returns when
// the sandbox should end.
void Serve(const Resources& resources, Fd connection, Fd listener);

}  // namespace dsec::agent
