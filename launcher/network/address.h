// IPv4 and IPv6 addresses and ranges, in one representation.
#pragma once

#include <sys/socket.h>

#include <array>
#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace dsec::network {

constexpr unsigned kAddressBits = 128;

// An IPv4 address is stored as ::ffff:a.b.c.d, so that both spellings compare as equal.
struct Address {
  std::array<uint8_t, kAddressBits / 8> bytes{};

  static std::optional<Address> Parse(std::string_view text);
  // Returns nothing if `socket_address` is null, or is neither IPv4 nor IPv6.
  static std::optional<Address> Of(const sockaddr* socket_address);

  bool IsV4() const;
  bool IsLoopback() const;
  bool IsLinkLocal() const;
  std::string Text() const;
  auto operator<=>(const Address&) const = default;
};

struct Range {
  Address first;
  unsigned bits = kAddressBits;  // Counted over all 128 bits, so an IPv4 /8 is 104.

  // Parses ADDRESS or ADDRESS/BITS. Throws a usage error that says what is wrong.
  static Range Parse(std::string_view text);

  bool Contains(const Address& address) const;
  bool Contains(const Range& other) const { return other.bits >= bits && Contains(other.first); }
};

// Parses a decimal number. Returns nothing if `text` has anything but digits, or exceeds `most`.
std::optional<unsigned> ParseNumber(std::string_view text, unsigned most);

}  // namespace dsec::network
