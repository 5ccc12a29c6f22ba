// The node's own place in the network, as it is now.
#pragma once

#include <string>
#include <vector>

#include "launcher/network/address.h"

namespace dsec::network {

std::vector<Address> OwnAddresses();

// From /etc/resolv.conf.
struct Resolvers {
  std::vector<Address> addresses;
  std::string other_lines;  // Search domains and options.
};
Resolvers ReadResolvers();

// At least one address. Throws a usage error if there is no such name, and kUnavailable if the
// resolver does not say.
std::vector<Address> Resolve(const std::string& host);

}  // namespace dsec::network
