#include "launcher/http/url.h"

#include <charconv>

#include "base/error.h"
#include "base/text.h"

namespace dsec::http {
namespace {

// `plus` is what a plus sign stands for.
std::string Decode(std::string_view text, char plus) {
  std::string bytes;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] != '%') {
      bytes += text[i] == '+' ? plus : text[i];
      continue;
    }
    unsigned char byte = 0;
    const char* const digits = text.data() + i + 1;
    if (text.size() - i < 3 || std::from_chars(digits, digits + 2, byte, 16).ptr != digits + 2) {
      Fail(ErrorKind::kUsage, "the URL has a % without two hexadecimal digits; write it as %25");
    }
    // It would silently end a file's name.
    if (byte == 0) Fail(ErrorKind::kUsage, "the URL has a NUL byte");
    bytes += static_cast<char>(byte);
    i += 2;
  }
  return bytes;
}

}  // namespace

std::string PercentEncode(std::string_view bytes) {
  std::string text;
  for (const char c : bytes) {
    const bool plain = (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') ||
                       c == '-' || c == '.' || c == '_' || c == '~';
    text += plain ? std::string(1, c) : fmt::format("%{:02X}", static_cast<unsigned char>(c));
  }
  return text;
}

Target Target::Parse(std::string_view text) {
  if (!text.starts_with('/')) Fail(ErrorKind::kUsage, "the request's path does not start with /");
  const size_t mark = text.find('?');
  Target target;
  for (const std::string_view part : Split(text.substr(0, mark).substr(1), '/')) {
    target.path.push_back(Decode(part, '+'));
  }
  if (mark == std::string_view::npos) return target;
  for (const std::string_view pair : Split(text.substr(mark + 1), '&')) {
    if (pair.empty()) continue;
    const size_t equals = pair.find('=');
    target.query.emplace(
        Decode(pair.substr(0, equals), ' '),
        equals == std::string_view::npos ? "" : Decode(pair.substr(equals + 1), ' '));
  }
  return target;
}

}  // namespace dsec::http
