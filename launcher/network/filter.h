// Installs the eBPF filter on a cgroup's sockets. The filter lasts as long as the cgroup does.
#pragma once

#include "base/fd.h"
#include "launcher/network/address_rules.h"

namespace dsec::network {

// Attaches the filter if `cgroup` lacks it, and replaces all its rules atomically. If this throws,
// the old rules still apply.
void SetFilter(const Path& cgroup, const AddressRules& reach);

}  // namespace dsec::network
