#include "launcher/network/node_network.h"

#include <ifaddrs.h>
#include <netdb.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "base/files.h"
#include "base/text.h"

namespace dsec::network {

std::vector<Address> OwnAddresses() {
  ifaddrs* list = nullptr;
  Check(getifaddrs(&list), "cannot list the node's addresses");
  const Cleanup free_list([list] { freeifaddrs(list); });
  std::vector<Address> addresses;
  for (const ifaddrs* entry = list; entry != nullptr; entry = entry->ifa_next) {
    if (const auto address = Address::Of(entry->ifa_addr)) addresses.push_back(*address);
  }
  return addresses;
}

Resolvers ReadResolvers() {
  const std::string text = ReadTextFile("/etc/resolv.conf");
  Resolvers resolvers;
  for (const std::string_view line : Split(text, '\n')) {
    const std::string_view keyword = line.substr(0, line.find_first_of(" \t"));
    const std::string_view value = Trim(line.substr(keyword.size()));
    if (keyword == "nameserver") {
      const auto address = Address::Parse(value.substr(0, value.find_first_of(" \t#;")));
      if (address) resolvers.addresses.push_back(*address);
    } else if (keyword == "search" || keyword == "domain" || keyword == "options") {
      resolvers.other_lines += fmt::format("{} {}\n", keyword, value);
    }
  }
  return resolvers;
}

std::vector<Address> Resolve(const std::string& host) {
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* list = nullptr;
  if (const int error = getaddrinfo(host.c_str(), nullptr, &hints, &list); error != 0) {
    const bool is_absent = error == EAI_NONAME || error == EAI_NODATA;
    Fail(is_absent ? ErrorKind::kUsage : ErrorKind::kUnavailable, "the node cannot resolve {}: {}",
         host, gai_strerror(error));
  }
  const Cleanup free_list([list] { freeaddrinfo(list); });
  std::vector<Address> addresses;
  for (const addrinfo* entry = list; entry != nullptr; entry = entry->ai_next) {
    if (const auto address = Address::Of(entry->ai_addr)) addresses.push_back(*address);
  }
  return addresses;
}

}  // namespace dsec::network
