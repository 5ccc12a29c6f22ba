// Addresses and URLs, as users write them and as requests carry them.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace dsec::http {

// A TCP host and port. The host is a name or an IP address, without brackets.
struct Address {
  // Reads HOST:PORT or [IPV6]:PORT. Anything else is a usage error.
  static Address Parse(std::string_view text);
  std::string ToString() const;

  std::string host;
  uint16_t port = 0;
};

// The base URL of a server.
struct Url {
  // Reads http://HOST[:PORT][/PREFIX], or the same with https. Anything else is a usage error.
  static Url Parse(std::string_view text);

  bool is_https = false;
  Address address;
  std::string prefix;  // Encoded, with no slash at its end.
};

// The path and the query of a request, decoded.
struct Target {
  // Throws a usage error if `text` is malformed.
  static Target Parse(std::string_view text);

  std::vector<std::string> path;
  std::multimap<std::string, std::string> query;
};

// Encodes any bytes as one segment of a path, or as one name or value of a query.
std::string PercentEncode(std::string_view bytes);

}  // namespace dsec::http
