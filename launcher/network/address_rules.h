// The addresses that a sandbox may reach, after all host names have been resolved.
#pragma once

#include <vector>

#include "launcher/network/rule.h"

namespace dsec::network {

constexpr uint16_t kDnsPort = 53;

// A rule opens a closed range only if it lies within that range. So 0.0.0.0/0 leaves 10.0.0.0/8
// closed, and 10.0.0.0/8 leaves the node's own 10.0.0.5 closed. A rule without a port leaves DNS
// closed, because a resolver would relay queries to anyone.
struct AddressRules {
  std::vector<Rule> open;  // These have ranges, never host names.
  std::vector<Range> closed;

  // Starts with no open rules. It closes `own_addresses` and everything outside the public
  // internet.
  explicit AddressRules(const std::vector<Address>& own_addresses);

  // Gives the same verdict as filter.bpf.c does in the kernel.
  bool AllowsTcp(const Address& address, uint16_t port) const;
};

}  // namespace dsec::network
