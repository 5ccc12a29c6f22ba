#pragma once

namespace dsec::guest {

// Has DAMON drop the pages of files that have lain unused for 20 s, however much memory is free.
// It does nothing on a kernel without DAMON.
void StartReclaiming();

}  // namespace dsec::guest
