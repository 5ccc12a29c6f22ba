// Reads the node's current addresses and resolvers, and resolves host names.
#pragma once

#include <string>
#include <vector>

#include "launcher/network/address.h"

namespace dsec::network {

std::vector<Address> OwnAddresses();

// The contents of the node's /etc/resolv.conf.
struct Resolvers {
  std::vector<Address> addresses;
  std::string other_lines;  // Search domains and options.
};
Resolvers ReadResolvers();

// Returns at least one address. Throws a usage error if the name does not exist, and kUnavailable
// if the resolver gives no answer.
std::vector<Address> Resolve(const std::string& host);

}  // namespace dsec::network
