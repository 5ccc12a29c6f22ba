#include "launcher/network/rule.h"

#include <gmock/gmock.h>

#include "launcher/network/network.h"
#include "tests/support/errors.h"

namespace dsec::network {
namespace {

std::string Parsed(std::string_view text) {
  const Rule rule = Rule::Parse(text);
  const std::string where = rule.host.empty()
                                ? fmt::format("{}/{}", rule.range.first.Text(), rule.range.bits)
                                : rule.host;
  return fmt::format("{}{}{} {}", rule.tcp ? "tcp " : "", rule.udp ? "udp " : "", where, rule.port);
}

TEST(Rule, ReadsEveryForm) {
  EXPECT_EQ(Parsed("10.0.0.5"), "tcp udp 10.0.0.5/128 0");
  EXPECT_EQ(Parsed("tcp:10.0.0.5:3141"), "tcp 10.0.0.5/128 3141");
  EXPECT_EQ(Parsed("udp:10.64.0.0/10:65535"), "udp 10.64.0.0/106 65535");
  EXPECT_EQ(Parsed("0.0.0.0/0:443"), "tcp udp 0.0.0.0/96 443");
  EXPECT_EQ(Parsed("2001:db8::1:443"), "tcp udp 2001:db8::1:443/128 0");
  EXPECT_EQ(Parsed("tcp:[2001:db8::1]:443"), "tcp 2001:db8::1/128 443");
  EXPECT_EQ(Parsed("2001:db8::/32:443"), "tcp udp 2001:db8::/32 443");
  EXPECT_EQ(Parsed("[2001:db8::/32]:443"), "tcp udp 2001:db8::/32 443");
  EXPECT_EQ(Parsed("::ffff:10.0.0.5"), "tcp udp 10.0.0.5/128 0");
  EXPECT_EQ(Parsed("Mirror.Example.:80"), "tcp udp mirror.example 80");
  EXPECT_EQ(Parsed("tcp:mirror"), "tcp mirror 0");
}

TEST(Policy, ABadEntryIsRefusedWithItsCause) {
  const Networks networks(NetworkServices{{"pypi", {"tcp:10.0.0.5:3141"}}});
  networks.Check({.allow = {"pypi", "mirror:80", "0.0.0.0/0", "::/0"}});
  const std::pair<std::string, std::string> cases[] = {
      {"", "HOST[:PORT]"},
      {"tcp:", "HOST[:PORT]"},
      {"a..example", "HOST[:PORT]"},
      {"a.example\n10.0.0.1 b.example", "a.example\\x0a"},
      {std::string(300, 'a') + ".example", "HOST[:PORT]"},
      {std::string("10.0.0.1\0.5", 11), "malformed"},
      {"https://a.example/simple", "not a URL"},
      {"*.example", "no wildcards"},
      {"a.example:0", "from 1 to 65535"},
      {"a.example:65536", "from 1 to 65535"},
      {"a.example:80-90", "from 1 to 65535"},
      {"10.1", "malformed"},
      {"0x7f000001:80", "malformed"},
      {"sctp:10.0.0.5:80", "malformed"},
      {"[a.example]:80", "malformed"},
      {"10.0.0.0/33", "from 0 to 32"},
      {"10.0.0.5/8", "starts at 10.0.0.0"},
      {"127.0.0.1:80", "only a service"},
      {"[::ffff:127.0.0.1]:80", "only a service"},
      {"0.0.0.0:80", "out of reach"},
      {"udp:224.0.0.251", "out of reach"},
      {"ff02::1", "out of reach"},
      {"npm", "no service npm (it has pypi)"},
  };
  for (const auto& bad : cases) {
    EXPECT_FAILS(kUsage, bad.second, networks.Check({.allow = {bad.first}})) << bad.first;
  }
  EXPECT_FAILS(kUsage, "1001 entries",
               networks.Check({.allow = std::vector<std::string>(1001, "pypi")}));
}

TEST(Policy, ABadServiceIsRefusedByName) {
  EXPECT_FAILS(kUsage, "service \"a b\": name it",
               Networks(NetworkServices{{"a b", {"10.0.0.5"}}}));
  EXPECT_FAILS(kUsage, "service \"pypi\": it has no", Networks(NetworkServices{{"pypi", {}}}));
  EXPECT_FAILS(kUsage, "service \"pypi\": cannot allow \"10.0.0.5:x\"",
               Networks(NetworkServices{{"pypi", {"10.0.0.5:x"}}}));
  EXPECT_FAILS(kUsage, "must be at 127.0.0.1",
               Networks(NetworkServices{{"pypi", {"127.0.0.2:80"}}}));
}

}  // namespace
}  // namespace dsec::network
