#include "builder/oci/platform.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "layerstore/core/environment.h"

namespace dsec {

Platform Platform::Of(std::string os, std::string architecture, std::string variant) {
  if (architecture == "x86_64") architecture = "amd64";
  if (architecture == "aarch64") architecture = "arm64";
  if ((architecture == "amd64" && variant == "v1") ||
      (architecture == "arm64" && variant == "v8")) {
    variant.clear();
  }
  return {std::move(os), std::move(architecture), std::move(variant)};
}

Platform Platform::Parse(std::string_view text) {
  std::vector<std::string_view> parts = Split(text, '/');
  if (parts.size() == 1 && text != "linux") parts.insert(parts.begin(), "linux");
  if (parts.size() < 2 || parts.size() > 3 || parts[0] != "linux" ||
      std::ranges::any_of(parts, &std::string_view::empty)) {
    Fail(ErrorKind::kUsage, "'{}' is not a platform; write linux/ARCH[/VARIANT]", text);
  }
  parts.resize(3);
  return Of("linux", std::string(parts[1]), std::string(parts[2]));
}

Platform Platform::OfHost() { return Parse(HostArchitecture()); }

bool Platform::Fits(const Platform& other) const {
  return os == other.os && architecture == other.architecture &&
         (variant == other.variant || variant.empty() || other.variant.empty());
}

std::string Platform::ToString() const {
  return fmt::format("{}/{}{}{}", os, architecture, variant.empty() ? "" : "/", variant);
}

}  // namespace dsec
