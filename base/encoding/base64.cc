#include "base/encoding/base64.h"

#include <openssl/evp.h>

#include "base/units.h"

namespace dsec {

std::string ToBase64(std::string_view bytes) {
  std::string text(DivideUp(bytes.size(), 3) * 4, '\0');
  EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data()),
                  reinterpret_cast<const unsigned char*>(bytes.data()),
                  static_cast<int>(bytes.size()));
  return text;
}

std::optional<std::string> FromBase64(std::string_view text) {
  const size_t padding = text.size() - std::min(text.find('='), text.size());
  if (text.size() % 4 != 0 || padding > 2 || (padding == 2 && !text.ends_with('='))) return {};
  std::string bytes(text.size() / 4 * 3, '\0');
  const int size = EVP_DecodeBlock(reinterpret_cast<unsigned char*>(bytes.data()),
                                   reinterpret_cast<const unsigned char*>(text.data()),
                                   static_cast<int>(text.size()));
  if (size != std::ssize(bytes)) return {};
  bytes.resize(bytes.size() - padding);
  return bytes;
}

}  // namespace dsec
