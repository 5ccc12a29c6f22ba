#pragma once

#include <string>
#include <string_view>

namespace dsec {

// What an image runs on, in one spelling: "aarch64" is "arm64", and a usual variant is empty.
struct Platform {
  static Platform Of(std::string os, std::string architecture, std::string variant);
  // "ARCH" or "linux/ARCH[/VARIANT]". Anything else is a usage error.
  static Platform Parse(std::string_view text);
  static Platform OfHost();

  std::string os;
  std::string architecture;
  std::string variant;

  // Whether the two agree, as far as both name a variant.
  bool Fits(const Platform& other) const;
  std::string ToString() const;

  bool operator==(const Platform&) const = default;
};

}  // namespace dsec
