// Frees a guest's unused page cache, so that the memory can go back to the node.
#pragma once

namespace dsec::guest {

// Has DAMON drop file pages that have been unused for 20 s, however much memory is free. It does
// nothing on a kernel without DAMON.
void StartReclaiming();

}  // namespace dsec::guest
