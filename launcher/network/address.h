// IP addresses of both families in one form.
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

// An IPv4 address is held as ::ffff:a.b.c.d, so that its mapped spelling is the same address.
struct Address {
  std::array<uint8_t, kAddressBits / 8> bytes{};

  static std::optional<Address> Parse(std::string_view text);
  // Returns nothing for null, and for a family other than the two.
  static std::optional<Address> Of(const sockaddr* socket_address);

  bool IsV4() const;
  bool IsLoopback() const;
  bool IsLinkLocal() const;
  std::string Text() const;
  auto operator<=>(const Address&) const = default;
};

struct Range {
  Address first;
  unsigned bits = kAddressBits;  // Of the 128: IPv4's /8 is 104.

  // ADDRESS or ADDRESS/BITS. Throws a usage error that says what is wrong.
  static Range Parse(std::string_view text);

  bool Contains(const Address& address) const;
  bool Contains(const Range& other) const { return other.bits >= bits && Contains(other.first); }
};

// Digits alone, up to `most`.
std::optional<unsigned> ParseNumber(std::string_view text, unsigned most);

}  // namespace dsec::network
