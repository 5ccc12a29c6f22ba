#include "launcher/network/address_rules.h"

#include <algorithm>

namespace dsec::network {
namespace {

constexpr const char* kClosed[] = {
    // This keeps an IPv6 rule such as ::/0 from opening IPv4.
    "0.0.0.0/0",
    // Unspecified, loopback, link-local, multicast, and reserved with broadcast.
    "0.0.0.0/8", "127.0.0.0/8", "169.254.0.0/16", "224.0.0.0/4", "240.0.0.0/4",
    // Private, carrier-grade NAT, protocol assignments and benchmarking.
    "10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "192.0.0.0/24",
    "198.18.0.0/15",
    // Azure serves each machine's configuration from this public address.
    "168.63.129.16",
    // All of IPv6 except 2000::/3. Narrower ranges within that part are listed again: unspecified,
    // loopback, unique local, link-local and multicast.
    "::/3", "4000::/2", "8000::/1", "::", "::1", "fc00::/7", "fe80::/10", "ff00::/8",
    // These carry an IPv4 address, which may be private: NAT64, Teredo and 6to4.
    "64:ff9b::/32", "2001::/32", "2002::/16"};

}  // namespace

AddressRules::AddressRules(const std::vector<Address>& own_addresses) {
  for (const char* range : kClosed) closed.push_back(Range::Parse(range));
  for (const Address& address : own_addresses) closed.push_back({address});
}

bool AddressRules::AllowsTcp(const Address& address, uint16_t port) const {
  unsigned least_bits = 0;
  for (const Range& range : closed) {
    if (range.Contains(address)) least_bits = std::max(least_bits, range.bits);
  }
  return std::ranges::any_of(open, [&](const Rule& rule) {
    return rule.tcp && (rule.port == port || (rule.port == kAnyPort && port != kDnsPort)) &&
           rule.range.bits >= least_bits && rule.range.Contains(address);
  });
}

}  // namespace dsec::network
