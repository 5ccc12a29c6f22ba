// Restricts what a container's root user can do. Both calls also apply to the caller's descendants.
#pragma once

namespace dsec {

// Installs the filter from seccomp/seccomp_rules.cc. Call it before DropCapabilities().
void FilterSystemCalls();

// Drops every capability that is not in Docker's default set.
void DropCapabilities();

}  // namespace dsec
