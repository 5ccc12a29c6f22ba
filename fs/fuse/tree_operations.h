#pragma once

#include <memory>

#include "fs/fuse/fuse_connection.h"
#include "fs/fuse/served_tree.h"

namespace dsec {

// A connection that shows `tree` to the kernel, read-only. It has not been started.
std::shared_ptr<FuseConnection> ConnectTree(std::shared_ptr<ServedTree> tree, Fd device,
                                            const Fd& journal);

}  // namespace dsec
