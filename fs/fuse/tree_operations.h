// The FUSE operations for driver=fuse.
#pragma once

#include <memory>

#include "fs/fuse/fuse_connection.h"
#include "fs/fuse/served_tree.h"

namespace dsec {

// Returns a connection that serves `tree` read-only. The caller must start it.
std::shared_ptr<FuseConnection> ConnectTree(std::shared_ptr<ServedTree> tree, Fd device,
                                            const Fd& journal);

}  // namespace dsec
