// Who waits for a read. The kernel does not say: a layer's pages are shared, and a loop device's
// requests come from a thread of the kernel's.
#pragma once

#include <cstdint>
#include <set>

namespace dsec {

// The pid namespaces, other than ours, that have a thread which stands still in the kernel while we
// watch. Call it while the read is held back. It takes from no time, if there is no candidate, to a
// second.
std::set<uint64_t> FindBlockedNamespaces();

}  // namespace dsec
