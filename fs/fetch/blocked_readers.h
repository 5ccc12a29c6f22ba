// Finds out which sandboxes are waiting for a read. The kernel does not report that, because a
// layer's pages are shared, and a loop device sends its requests from a kernel thread.
#pragma once

#include <cstdint>
#include <set>

namespace dsec {

// Returns the pid namespaces, other than ours, in which a thread stays blocked in a read while
// it is sampled. Call this before answering the read. It returns at once if there is no such
// thread, and otherwise takes up to a second.
std::set<uint64_t> FindBlockedNamespaces();

}  // namespace dsec
