// The eBPF filter on a cgroup's sockets. It belongs to the cgroup, and ends with it.
#pragma once

#include "base/fd.h"
#include "launcher/network/address_rules.h"

namespace dsec::network {

// Attaches the filter if `cgroup` lacks it, and replaces all its rules in one step. If this
// throws, they are as they were.
void SetFilter(const Path& cgroup, const AddressRules& reach);

}  // namespace dsec::network
