// What a sandbox may reach, once every name has become an address.
#pragma once

#include <vector>

#include "launcher/network/rule.h"

namespace dsec::network {

constexpr uint16_t kDnsPort = 53;

// A rule opens a closed range only by lying within it: 0.0.0.0/0 leaves 10.0.0.0/8 shut, and
// 10.0.0.0/8 leaves the node's own 10.0.0.5 shut. A rule without a port leaves DNS shut, since a
// resolver passes queries on to anyone.
struct AddressRules {
  std::vector<Rule> open;  // None has a host.
  std::vector<Range> closed;

  // Nothing is open. What is not the public internet is closed, and so are `own_addresses`.
  explicit AddressRules(const std::vector<Address>& own_addresses);

  // The filter comes to the same verdict in the kernel.
  bool AllowsTcp(const Address& address, uint16_t port) const;
};

}  // namespace dsec::network
