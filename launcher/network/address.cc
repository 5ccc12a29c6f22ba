#include "launcher/network/address.h"

#include <arpa/inet.h>

#include <algorithm>
#include <charconv>
#include <cstring>

#include "base/error.h"

namespace dsec::network {
namespace {

constexpr size_t kV4Offset = 12;
constexpr Range kAllV4{{{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xFF, 0xFF}}, kV4Offset * 8};

Address Masked(Address address, unsigned bits) {
  for (uint8_t& byte : address.bytes) {
    const unsigned kept = std::min(bits, 8U);
    byte &= static_cast<uint8_t>(0xFF00 >> kept);
    bits -= kept;
  }
  return address;
}

}  // namespace

std::optional<Address> Address::Parse(std::string_view text) {
  if (text.find('\0') != std::string_view::npos) return std::nullopt;
  const std::string terminated(text);
  Address address = kAllV4.first;
  if (inet_pton(AF_INET, terminated.c_str(), &address.bytes[kV4Offset]) == 1 ||
      inet_pton(AF_INET6, terminated.c_str(), address.bytes.data()) == 1) {
    return address;
  }
  return std::nullopt;
}

std::optional<Address> Address::Of(const sockaddr* socket_address) {
  Address address = kAllV4.first;
  const int family = socket_address != nullptr ? socket_address->sa_family : AF_UNSPEC;
  if (family == AF_INET) {
    std::memcpy(&address.bytes[kV4Offset],
                &reinterpret_cast<const sockaddr_in*>(socket_address)->sin_addr, sizeof(in_addr));
  } else if (family == AF_INET6) {
    std::memcpy(address.bytes.data(),
                &reinterpret_cast<const sockaddr_in6*>(socket_address)->sin6_addr,
                sizeof(in6_addr));
  } else {
    return std::nullopt;
  }
  return address;
}

bool Address::IsV4() const { return kAllV4.Contains(*this); }

bool Address::IsLoopback() const {
  return Range::Parse(IsV4() ? "127.0.0.0/8" : "::1").Contains(*this);
}

bool Address::IsLinkLocal() const {
  return Range::Parse(IsV4() ? "169.254.0.0/16" : "fe80::/10").Contains(*this);
}

std::string Address::Text() const {
  char text[INET6_ADDRSTRLEN];
  return IsV4() ? inet_ntop(AF_INET, &bytes[kV4Offset], text, sizeof text)
                : inet_ntop(AF_INET6, bytes.data(), text, sizeof text);
}

Range Range::Parse(std::string_view text) {
  const size_t slash = text.find('/');
  const std::optional<Address> first = Address::Parse(text.substr(0, slash));
  if (!first) Fail(ErrorKind::kUsage, "the address is malformed");
  if (slash == std::string_view::npos) return {*first};

  const unsigned most = text.find(':') == std::string_view::npos ? 32 : kAddressBits;
  const std::optional<unsigned> bits = ParseNumber(text.substr(slash + 1), most);
  if (!bits) Fail(ErrorKind::kUsage, "the prefix length must be from 0 to {}", most);
  const Range range{*first, *bits + kAddressBits - most};
  // Refuse a range like 10.0.0.5/8. It could mean one address or the network, and a wrong guess
  // would open too much.
  if (const Address start = Masked(*first, range.bits); start != *first) {
    Fail(ErrorKind::kUsage, "the range starts at {}; write that, or the address alone",
         start.Text());
  }
  return range;
}

bool Range::Contains(const Address& address) const { return Masked(address, bits) == first; }

std::optional<unsigned> ParseNumber(std::string_view text, unsigned most) {
  unsigned number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc() || end != text.end() || number > most) return std::nullopt;
  return number;
}

}  // namespace dsec::network
