#include "launcher/fleet/own_url.h"

#include "base/error.h"
#include "base/notice.h"
#include "launcher/http/connection.h"

namespace dsec {
namespace {

// Returns an empty host if `url` has none. A malformed URL is reported where it is first used.
http::Address AddressIn(const std::string& url) {
  http::Address address;
  BestEffort([&] { address = http::Url::Parse(url).address; });
  return address;
}

bool IsLoopback(const std::string& host) { return host.starts_with("127.") || host == "::1"; }

}  // namespace

std::string ChooseOwnUrl(const std::string& url, const std::string& etcd_url) {
  std::string outward;
  BestEffort([&] { outward = http::OwnHostTowards(AddressIn(etcd_url)); });
  const bool is_known = !outward.empty() && !IsLoopback(outward);
  const http::Address own = AddressIn(url);
  if (IsLoopback(own.host) && is_known) {
    Warn(fmt::format("nodes on other machines cannot reach {}; set --listen", url));
  }
  if (own.host != "0.0.0.0" && own.host != "::") return url;
  if (!is_known) {
    Fail(ErrorKind::kUsage, "cannot tell at which address other nodes reach {}; set --advertise",
         url);
  }
  return url.substr(0, url.find("://") + 3) + http::Address{outward, own.port}.ToString();
}

}  // namespace dsec
