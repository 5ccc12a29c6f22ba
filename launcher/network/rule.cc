#include "launcher/network/rule.h"

#include <algorithm>
#include <cctype>

#include "base/error.h"
#include "base/text.h"

namespace dsec::network {
namespace {

constexpr size_t kNowhere = std::string_view::npos;
// The limits of DNS.
constexpr size_t kLongestLabel = 63;
constexpr size_t kLongestName = 253;

bool TakePrefix(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

// Finds the colon before the port. An IPv6 address's own colons come before any bracket or slash.
size_t FindPort(std::string_view text) {
  const size_t end_of_address = text.find_last_of("]/");
  if (end_of_address != kNowhere) return text.find(':', end_of_address);
  return std::ranges::count(text, ':') == 1 ? text.find(':') : kNowhere;
}

std::string ParseName(std::string_view text) {
  if (text.ends_with('.')) text.remove_suffix(1);
  if (text.find('*') != kNowhere) {
    Fail(ErrorKind::kUsage, "there are no wildcards; name each host, or write 0.0.0.0/0 for any");
  }
  if (text.size() > kLongestName || !std::ranges::all_of(Split(text, '.'), IsLabel)) {
    Fail(ErrorKind::kUsage, "write [tcp:|udp:]HOST[:PORT] or [tcp:|udp:]CIDR[:PORT]");
  }
  std::string name(text);
  for (char& letter : name) letter = static_cast<char>(std::tolower(letter));
  return name;
}

Rule ParseParts(std::string_view text) {
  if (text.find("://") != kNowhere) Fail(ErrorKind::kUsage, "write HOST:PORT, not a URL");
  Rule rule;
  rule.udp = !TakePrefix(text, "tcp:");
  rule.tcp = !(rule.udp && TakePrefix(text, "udp:"));
  if (const size_t colon = FindPort(text); colon != kNowhere) {
    rule.port = static_cast<uint16_t>(ParseNumber(text.substr(colon + 1), UINT16_MAX).value_or(0));
    if (rule.port == 0) Fail(ErrorKind::kUsage, "the port must be from 1 to 65535");
    text = text.substr(0, colon);
  }
  if (text.starts_with('[') && text.ends_with(']')) {
    rule.range = Range::Parse(text.substr(1, text.size() - 2));
    return rule;
  }
  // Never treat 10.1 or 0x7f000001 as a name, because the C library would resolve it as an address.
  const std::string_view last = text.substr(text.rfind('.') + 1);
  const bool is_number =
      last.starts_with("0x") || (!last.empty() && last.find_first_not_of("0123456789") == kNowhere);
  if (is_number || text.find_first_of(":/") != kNowhere) {
    rule.range = Range::Parse(text);
  } else {
    rule.host = ParseName(text);
  }
  return rule;
}

}  // namespace

Rule Rule::Parse(std::string_view text) {
  try {
    return ParseParts(text);
  } catch (const Error& error) {
    throw error.Within(fmt::format("cannot allow \"{}\"", Printable(text.substr(0, kLongestName))));
  }
}

bool IsLabel(std::string_view text) {
  return !text.empty() && text.size() <= kLongestLabel && text.front() != '-' &&
         std::ranges::all_of(text, [](unsigned char letter) {
           return letter < 0x80 && (std::isalnum(letter) != 0 || letter == '-' || letter == '_');
         });
}

}  // namespace dsec::network
