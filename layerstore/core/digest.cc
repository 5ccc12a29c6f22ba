#include "layerstore/core/digest.h"

#include "base/error.h"
#include "base/text.h"

namespace dsec {

Digest Digest::Parse(std::string_view text) {
  constexpr std::string_view kPrefix = "sha256:";
  if (text.starts_with(kPrefix)) {
    const auto bytes = FromHex(text.substr(kPrefix.size()));
    if (bytes && bytes->size() == kSize) return Digest(bytes->data());
  }
  Fail(ErrorKind::kUsage,
       "'{}' is not a digest; write sha256: and 64 lower-case hexadecimal digits", text);
}

std::string Digest::Hex() const { return ToHex(bytes()); }

}  // namespace dsec
