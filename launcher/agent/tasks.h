// What a job's process does.
#pragma once

#include "launcher/agent/protocol.h"
#include "launcher/agent/ulimits.h"

namespace dsec::agent {

// Call it as the sandbox's root, with the job's streams as the standard ones.
void RunTask(const Start& start, const Ulimits& ulimits);

}  // namespace dsec::agent
