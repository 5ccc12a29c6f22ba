#pragma once

#include "base/fd.h"
#include "fs/daemon/node.h"

namespace dsec {

// Answers one client's requests until it goes away. To stop or restart the worker, it raises
// SIGINT or SIGTERM.
void ServeClient(Node& node, const Fd& client) noexcept;

}  // namespace dsec
