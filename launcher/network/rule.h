// Parses one entry of an allowlist or of a service.
#pragma once

#include <string>
#include <string_view>

#include "launcher/network/address.h"

namespace dsec::network {

constexpr uint16_t kAnyPort = 0;

struct Rule {
  bool tcp = true;
  bool udp = true;
  std::string host;  // A name in lower case, or empty if `range` applies.
  Range range;
  uint16_t port = kAnyPort;

  // Parses [tcp:|udp:]HOST[:PORT] or [tcp:|udp:]CIDR[:PORT]. Throws a usage error that quotes
  // `text`.
  static Rule Parse(std::string_view text);
};

// Whether `text` could be one dot-free part of a host name. Services have names of this form.
bool IsLabel(std::string_view text);

}  // namespace dsec::network
