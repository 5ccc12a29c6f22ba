#include "launcher/http/url.h"

#include <boost/url.hpp>
#include <optional>

#include "base/error.h"
#include "base/text.h"

namespace dsec::http {
namespace {

namespace urls = boost::urls;

Address AddressOf(const boost::system::result<urls::authority_view>& authority,
                  std::string_view text, std::optional<uint16_t> default_port) {
  // Compare the port with its text, because an empty or too large port parses as 0.
  if (!authority || authority->has_userinfo() || authority->encoded_host().empty() ||
      (authority->has_port() ? authority->port() != std::to_string(authority->port_number())
                             : !default_port)) {
    Fail(ErrorKind::kUsage, "\"{}\" is not an address; write HOST:PORT, such as 127.0.0.1:7477",
         Printable(text));
  }
  return {authority->host_address(),
          authority->has_port() ? authority->port_number() : *default_port};
}

// Refuses a NUL, which would silently truncate a file's name.
std::string WithoutNul(std::string text) {
  if (text.find('\0') != std::string::npos) Fail(ErrorKind::kUsage, "the URL has a NUL byte");
  return text;
}

}  // namespace

Address Address::Parse(std::string_view text) {
  return AddressOf(urls::parse_authority(text), text, std::nullopt);
}

std::string Address::ToString() const {
  if (host.find(':') != std::string::npos) return fmt::format("[{}]:{}", host, port);
  return fmt::format("{}:{}", host, port);
}

Url Url::Parse(std::string_view text) {
  const auto parsed = urls::parse_uri(text);
  const urls::scheme scheme = parsed ? parsed->scheme_id() : urls::scheme::none;
  const bool is_https = scheme == urls::scheme::https;
  if ((!is_https && scheme != urls::scheme::http) || parsed->has_query()) {
    Fail(ErrorKind::kUsage,
         "\"{}\" is not a URL; write http://HOST:PORT, https://HOST:PORT or unix:PATH",
         Printable(text));
  }
  const std::string_view authority = parsed->encoded_authority();
  std::string prefix(parsed->encoded_path());
  prefix.erase(prefix.find_last_not_of('/') + 1);
  return {is_https, AddressOf(urls::parse_authority(authority), authority, is_https ? 443 : 80),
          prefix};
}

Target Target::Parse(std::string_view text) {
  // People type characters such as [ and | into curl without encoding them.
  std::string strict;
  for (const char& c : text) {
    strict += c == '%' ? "%" : urls::encode({&c, 1}, urls::pchars + urls::grammar::lut_chars("/?"));
  }
  const auto parsed = urls::parse_origin_form(strict);
  if (!parsed) {
    Fail(ErrorKind::kUsage,
         "the request's path must start with /, and a % that encodes nothing must be written %25");
  }
  Target target;
  for (const std::string& segment : parsed->segments()) target.path.push_back(WithoutNul(segment));
  if (target.path.empty()) target.path.emplace_back();
  const urls::encoding_opts as_form(/*space_as_plus_=*/true);
  for (const auto& parameter : parsed->encoded_params()) {
    if (parameter.key.empty() && !parameter.has_value) continue;
    target.query.emplace(WithoutNul(parameter.key.decode(as_form)),
                         WithoutNul(parameter.value.decode(as_form)));
  }
  return target;
}

std::string PercentEncode(std::string_view bytes) {
  return urls::encode(bytes, urls::unreserved_chars);
}

}  // namespace dsec::http
