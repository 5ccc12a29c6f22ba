// The code that runs in a job's own process.
#pragma once

#include "launcher/agent/protocol.h"
#include "launcher/agent/ulimits.h"

namespace dsec::agent {

// Call it as the sandbox's root user, with the job's streams as descriptors 0, 1 and 2.
void RunTask(const Start& start, const Ulimits& ulimits);

}  // namespace dsec::agent
