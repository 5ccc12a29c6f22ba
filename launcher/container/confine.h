// What a container's root may not do. Both hold for the caller and all that it starts.
#pragma once

namespace dsec {

// Installs the filter of seccomp_rules.cc. Call it first.
void FilterSystemCalls();

// Leaves Docker's default set.
void DropCapabilities();

}  // namespace dsec
