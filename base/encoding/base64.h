// Base64 with padding (RFC 4648), by OpenSSL.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace dsec {

std::string ToBase64(std::string_view bytes);
// Returns nothing if `text` is not base64.
std::optional<std::string> FromBase64(std::string_view text);

}  // namespace dsec
