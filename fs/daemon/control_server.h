// The worker's side of the control socket. It decodes requests and passes them to Node.
#pragma once

#include "base/fd.h"
#include "fs/daemon/node.h"

namespace dsec {

// Answers one client's requests until the client disconnects. A Stop request raises SIGINT in the
// worker, and a Restart request raises SIGTERM.
void ServeClient(Node& node, const Fd& client) noexcept;

}  // namespace dsec
