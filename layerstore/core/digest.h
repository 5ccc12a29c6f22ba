// The hash that identifies chunks, layers and environments.
#pragma once

#include <array>
#include <compare>
#include <cstring>
#include <functional>
#include <string>
#include <string_view>

namespace dsec {

// A SHA-256 value.
class Digest {
 public:
  static constexpr size_t kSize = 32;

  Digest() = default;
  // `bytes` must point at kSize bytes.
  explicit Digest(const char* bytes) { std::memcpy(bytes_.data(), bytes, kSize); }
  // "sha256:" and 64 hexadecimal digits. Anything else is a usage error.
  static Digest Parse(std::string_view text);

  std::string_view bytes() const { return {bytes_.data(), kSize}; }
  std::string Hex() const;
  std::string ToString() const { return "sha256:" + Hex(); }

  auto operator<=>(const Digest&) const = default;

 private:
  std::array<char, kSize> bytes_{};
};

}  // namespace dsec

template <>
struct std::hash<dsec::Digest> {
  size_t operator()(const dsec::Digest& digest) const noexcept {
    size_t start = 0;
    std::memcpy(&start, digest.bytes().data(), sizeof start);
    return start;
  }
};
