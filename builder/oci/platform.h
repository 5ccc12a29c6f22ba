// The operating system and processor that an image runs on.
#pragma once

#include <string>
#include <string_view>

namespace dsec {

// Names are normalised: "aarch64" becomes "arm64", and the default variant becomes empty.
struct Platform {
  static Platform Of(std::string os, std::string architecture, std::string variant);
  // "ARCH" or "linux/ARCH[/VARIANT]". Anything else is a usage error.
  static Platform Parse(std::string_view text);
  static Platform OfHost();

  std::string os;
  std::string architecture;
  std::string variant;

  // Whether the platforms match. Variants are compared only if both platforms name one.
  bool Fits(const Platform& other) const;
  std::string ToString() const;

  bool operator==(const Platform&) const = default;
};

}  // namespace dsec
