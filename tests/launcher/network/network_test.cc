// To see that a datagram did not pass, a test sends one that may along the same way after it.

#include <netinet/in.h>

#include <cstdlib>
#include <future>

#include "base/cleanup.h"
#include "base/text.h"
#include "tests/launcher/network/test_network.h"
#include "tests/support/errors.h"

namespace dsec {
namespace {

using testing::HasSubstr;
using testing::Not;

constexpr const char* kGateway = "192.0.0.2";
constexpr const char* kResolverAlias = "192.0.0.3";

void ExpectOpen(const Fd& one_end, const Fd& other_end) {
  WriteAll(one_end.get(), "there", "a connection");
  EXPECT_EQ(Receive(other_end).text, "there");
  WriteAll(other_end.get(), "back", "a connection");
  EXPECT_EQ(Receive(one_end).text, "back");
}

// Returns the query as the server got it.
Received ExpectAnswer(const Fd& client, const Fd& server, const std::string& address,
                      uint16_t port) {
  EXPECT_EQ(SendTo(client, address, port, "query"), 0);
  Received query = Receive(server);
  EXPECT_EQ(query.text, "query") << address;
  EXPECT_EQ(SendTo(server, query.address, query.port, "answer"), 0);
  const Received answer = Receive(client);
  EXPECT_EQ(answer.text, "answer") << address;
  EXPECT_EQ(answer.address, address);
  return query;
}

TEST_F(NetworkTest, NoneStartsNothing) {
  const Fd server = world_->Bind(SOCK_STREAM, "::", 80);
  const TestSandbox sandbox;
  EXPECT_EQ(Apply(sandbox, {}).resolv_conf, "");
  EXPECT_EQ(ReadFile(sandbox.place().cgroup / "cgroup.procs"), "");
  EXPECT_FALSE(sandbox.Reaches(kPublic, 80));
}

TEST_F(NetworkTest, PublicReachesPublicAddressesAlone) {
  const Fd server = world_->Bind(SOCK_STREAM, "::", 80);
  const Fd on_node = BindOnNode(SOCK_STREAM, "::", 80);
  const TestSandbox sandbox;
  Apply(sandbox, {.is_public = true});
  for (const char* address : {kPublic, kPublic6}) {
    const Fd connection = sandbox.Connect(address, 80);
    ASSERT_TRUE(connection) << address;
    ExpectOpen(connection, Accept(server));
    EXPECT_FALSE(sandbox.Reaches(address, 81)) << "nothing listens there";
  }
  for (const char* address : kNotPublic) EXPECT_FALSE(sandbox.Reaches(address, 80)) << address;
  for (const char* address : {kNode, kNode6, kGateway, "fd00::2"}) {
    EXPECT_FALSE(sandbox.Reaches(address, 80)) << address;
  }
  EXPECT_FALSE(HasInput(server));
  EXPECT_FALSE(HasInput(on_node));

  // So it was the policy that refused them.
  Apply(sandbox, {.allow = {std::begin(kNotPublic), std::end(kNotPublic)}});
  for (const char* address : kNotPublic) EXPECT_TRUE(sandbox.Reaches(address, 80)) << address;
}

TEST_F(NetworkTest, TheFilterHoldsWhateverSlirpAsks) {
  const Fd server = world_->Bind(SOCK_STREAM, "::", 80);
  const TestSandbox sandbox;
  Apply(sandbox, {.is_public = true});
  const auto connect = [&](const std::string& address) {
    return ConnectSocket(sandbox.FilteredSocket(AF_INET6, SOCK_STREAM), address, 80);
  };
  EXPECT_EQ(connect(std::string("::ffff:") + kPublic), 0);
  const Fd v4 = sandbox.FilteredSocket(AF_INET, SOCK_DGRAM);
  const Fd v6 = sandbox.FilteredSocket(AF_INET6, SOCK_DGRAM);
  for (const std::string address : {kPrivate, kNode, "127.0.0.1", "127.9.9.9", "0.0.0.0",
                                    "169.254.77.7", "224.0.0.251", "255.255.255.255"}) {
    EXPECT_EQ(connect("::ffff:" + address), ECONNREFUSED) << address;
    EXPECT_EQ(SendTo(v4, address, 80, "x"), EPERM) << address;
    EXPECT_EQ(SendTo(v6, "::ffff:" + address, 80, "x"), EPERM) << address;
  }
  for (const char* address :
       {kNode6, "::1", "::", "::10.0.0.5", "fe80::2%uplink", "ff02::1%uplink"}) {
    EXPECT_EQ(connect(address), ECONNREFUSED) << address;
    EXPECT_EQ(SendTo(v6, address, 80, "x"), EPERM) << address;
  }
  // This setting belongs to the test's own network namespace.
  WriteFile("/proc/sys/net/ipv4/ping_group_range", "0 0");
  const std::string echo("\x08\0\0\0\0\0\0\0", 8);
  EXPECT_EQ(SendTo(sandbox.FilteredSocket(AF_INET, SOCK_DGRAM, IPPROTO_ICMP), kPrivate, 0, echo),
            EPERM);
}

// The reset must wait in slirp's queue until it has asked who has the address. With IPv6, a
// sandbox gets such an address by itself, from a router advertisement.
TEST_F(NetworkTest, SlirpOutlivesARefusalToAnAddressThatIsNewToIt) {
  const Fd server = world_->Bind(SOCK_STREAM, "::", 80);
  const TestSandbox sandbox;
  Apply(sandbox, {.allow = {kPrivate}});
  for (int host = 200; host < 204; ++host) {
    for (const char* address : {kPublic, kPublic6}) {
      EXPECT_FALSE(sandbox.Reaches(address, 80)) << address;
      const Fd connection = sandbox.Connect(kPrivate, 80);
      ASSERT_TRUE(connection) << address;
      ExpectOpen(connection, Accept(server));
    }
    sandbox.Ip(fmt::format(
        "address add 192.0.0.{0}/24 dev eth0\nroute replace {1} via {2} src 192.0.0.{0}\n"
        "address add fd00::{0}/64 dev eth0 nodad\nroute replace {3} via fd00::2 src fd00::{0}",
        host, kPublic, kGateway, kPublic6));
  }
}

TEST_F(NetworkTest, AnAddressThatTheNodeGetsLaterIsShutToo) {
  const TestSandbox sandbox;
  Apply(sandbox, {.is_public = true});
  Ip("address add 203.0.113.9/24 dev uplink\naddress add 2001:db8:1::9/64 dev uplink nodad");
  const Fd on_node = BindOnNode(SOCK_STREAM, "::", 80);
  for (const auto& [family, address] :
       {std::pair{AF_INET, "203.0.113.9"}, {AF_INET6, "2001:db8:1::9"}}) {
    EXPECT_EQ(SendTo(sandbox.FilteredSocket(family, SOCK_DGRAM), address, 80, "x"), EPERM);
    const Fd socket = sandbox.FilteredSocket(family, SOCK_STREAM);
    const timeval briefly{.tv_usec = 200000};
    setsockopt(socket.get(), SOL_SOCKET, SO_SNDTIMEO, &briefly, sizeof briefly);
    EXPECT_NE(ConnectSocket(socket, address, 80), 0);
  }
  EXPECT_FALSE(HasInput(on_node));
}

TEST_F(NetworkTest, AllowsByAddressRangePortAndProtocol) {
  Ip("address add 10.0.0.1/32 dev uplink");
  const Fd servers[] = {world_->Bind(SOCK_STREAM, "::", 80), world_->Bind(SOCK_STREAM, "::", 443),
                        BindOnNode(SOCK_STREAM, "::", 80), BindOnNode(SOCK_STREAM, "::", 443)};
  const TestSandbox sandbox;
  Apply(sandbox, {.allow = {"tcp:0.0.0.0/0:443", "10.0.0.0/24:80", "udp:192.168.0.5",
                            "[2001:db8:2::7]:80", "tcp:203.0.113.1:80"}});
  EXPECT_TRUE(sandbox.Reaches(kPublic, 443));
  EXPECT_FALSE(sandbox.Reaches(kPublic, 80));
  EXPECT_FALSE(sandbox.Reaches(kPublic6, 443));
  EXPECT_TRUE(sandbox.Reaches(kPublic6, 80));
  EXPECT_TRUE(sandbox.Reaches(kPrivate, 80));
  EXPECT_FALSE(sandbox.Reaches(kPrivate, 443));
  EXPECT_FALSE(sandbox.Reaches("10.0.0.1", 80));
  EXPECT_TRUE(sandbox.Reaches(kNode, 80));
  EXPECT_FALSE(sandbox.Reaches(kNode, 443));
  EXPECT_FALSE(sandbox.Reaches("192.168.0.5", 80));

  const Fd client = sandbox.Bind(SOCK_DGRAM, "0.0.0.0", 0);
  const Fd shut = world_->Bind(SOCK_DGRAM, kPublic, 443);
  SendTo(client, kPublic, 443, "x");
  ExpectAnswer(client, world_->Bind(SOCK_DGRAM, "192.168.0.5", 123), "192.168.0.5", 123);
  EXPECT_FALSE(HasInput(shut));
}

TEST_F(NetworkTest, NamesAndServicesAreResolvedOnTheNode) {
  SetFile("hosts", "198.51.100.7 a.example\n127.0.0.1 loop.example\n169.254.77.7 link.example\n");
  services_ = {{"pypi", {"tcp:10.0.0.5:80"}}, {"model", {"tcp:127.0.0.1:8000"}}};
  const Fd servers[] = {world_->Bind(SOCK_STREAM, "::", 80),
                        BindOnNode(SOCK_STREAM, "127.0.0.1", 8000),
                        BindOnNode(SOCK_STREAM, "127.0.0.1", 8001)};
  const TestSandbox sandbox;
  EXPECT_EQ(Apply(sandbox, {.allow = {"A.example:80", "a.example:443", "pypi", "model"}}).hosts,
            "198.51.100.7\ta.example\n10.0.0.5\tpypi\n192.0.0.2\tmodel\n");

  // A change that fails changes nothing.
  EXPECT_FAILS(kUsage, "loop.example is 127.0.0.1", Apply(sandbox, {true, {"loop.example"}}));
  EXPECT_FAILS(kUsage, "link.example is 169.254", Apply(sandbox, {true, {"link.example"}}));
  EXPECT_FAILS(kUnavailable, "cannot resolve b.example", Apply(sandbox, {true, {"b.example"}}));
  EXPECT_TRUE(sandbox.Reaches(kPublic, 80));
  EXPECT_FALSE(sandbox.Reaches(kOtherPublic, 80));
  EXPECT_TRUE(sandbox.Reaches(kPrivate, 80));
  EXPECT_TRUE(sandbox.Reaches(kGateway, 8000));
  EXPECT_FALSE(sandbox.Reaches(kGateway, 8001));
  EXPECT_FALSE(sandbox.Reaches("127.0.0.1", 8000));
}

TEST_F(NetworkTest, OnlyPublicOrARuleForItsPortOpensDns) {
  SetFile("resolv.conf", "# Ours.\r\nnameserver\t10.0.0.53 # first\r\nsearch a.example\r\n");
  const Fd resolver = world_->Bind(SOCK_DGRAM, kResolver, 53);
  const Fd servers[] = {world_->Bind(SOCK_STREAM, "::", 53), world_->Bind(SOCK_STREAM, "::", 80)};
  const TestSandbox sandbox;
  const Fd client = sandbox.Bind(SOCK_DGRAM, "0.0.0.0", 0);

  EXPECT_THAT(Apply(sandbox, {.allow = {"10.0.0.0/8", "0.0.0.0/0"}}).resolv_conf,
              Not(HasSubstr("nameserver")));
  for (const char* address : {kResolver, kResolverAlias, kPublic}) {
    EXPECT_FALSE(sandbox.Reaches(address, 53)) << address;
    SendTo(client, address, 53, "secret");
  }
  ExpectAnswer(client, world_->Bind(SOCK_DGRAM, kResolver, 54), kResolver, 54);
  EXPECT_FALSE(HasInput(resolver));

  EXPECT_EQ(Apply(sandbox, {.is_public = true}).resolv_conf,
            "nameserver 10.0.0.53\nsearch a.example\n");
  ExpectAnswer(client, resolver, kResolver, 53);
  EXPECT_TRUE(sandbox.Reaches(kResolver, 53));
  EXPECT_TRUE(sandbox.Reaches(kPublic, 53));
  EXPECT_FALSE(sandbox.Reaches(kResolver, 80));

  Apply(sandbox, {.allow = {"udp:10.0.0.53:53"}});
  ExpectAnswer(client, resolver, kResolver, 53);
}

TEST_F(NetworkTest, AResolverOnLoopbackIsReachedByAnAlias) {
  SetFile("resolv.conf", "nameserver 127.0.0.53\n");
  const Fd resolver = BindOnNode(SOCK_DGRAM, "127.0.0.53", 53);
  const TestSandbox sandbox;
  const Fd client = sandbox.Bind(SOCK_DGRAM, "0.0.0.0", 0);
  Apply(sandbox, {.allow = {kPublic}});
  SendTo(client, kResolverAlias, 53, "secret");
  ExpectAnswer(client, world_->Bind(SOCK_DGRAM, kPublic, 54), kPublic, 54);
  EXPECT_FALSE(HasInput(resolver));
  EXPECT_EQ(Apply(sandbox, {.is_public = true}).resolv_conf, "nameserver 192.0.0.3\n");
  ExpectAnswer(client, resolver, kResolverAlias, 53);
}

TEST_F(NetworkTest, AChangeCutsWhatItForbidsAndKeepsTheRest) {
  const Fd server = world_->Bind(SOCK_STREAM, "::", 80);
  const TestSandbox sandbox;
  Apply(sandbox, {.is_public = true});
  std::map<std::string, std::pair<Fd, Fd>> ends;
  for (const char* address : {kPublic, kOtherPublic, kPublic6}) {
    ends[address].first = sandbox.Connect(address, 80);
    ends[address].second = Accept(server);
  }
  const auto expect_cut = [&](const char* address) {
    EXPECT_EQ(Receive(ends[address].first).text, "ECONNRESET") << address;
    EXPECT_EQ(Receive(ends[address].second).text, "ECONNRESET") << address;
    EXPECT_FALSE(sandbox.Reaches(address, 80)) << address;
  };
  const Fd client = sandbox.Bind(SOCK_DGRAM, "0.0.0.0", 0);
  const Fd kept = world_->Bind(SOCK_DGRAM, kPublic, 123);
  const Fd dropped = world_->Bind(SOCK_DGRAM, kOtherPublic, 123);
  const uint16_t port = ExpectAnswer(client, kept, kPublic, 123).port;
  ExpectAnswer(client, dropped, kOtherPublic, 123);

  Apply(sandbox, {.allow = {kPublic}});
  expect_cut(kOtherPublic);
  expect_cut(kPublic6);
  ExpectOpen(ends[kPublic].first, ends[kPublic].second);
  SendTo(dropped, kNode, port, "late");
  SendTo(kept, kNode, port, "welcome");
  EXPECT_EQ(Receive(client).text, "welcome");

  Apply(sandbox, {});
  expect_cut(kPublic);
  Apply(sandbox, {.allow = {kOtherPublic}});
  EXPECT_TRUE(sandbox.Reaches(kOtherPublic, 80));
}

TEST_F(NetworkTest, ADownloadThatIsCutNeitherHangsNorLooksComplete) {
  const Fd server = world_->Bind(SOCK_STREAM, "::", 80);
  const TestSandbox sandbox;
  Apply(sandbox, {.is_public = true});
  const Fd download = sandbox.Connect(kPublic, 80);
  const Fd sender = Accept(server);
  // Until the buffers on the way are full.
  const timeval briefly{.tv_usec = 200000};
  setsockopt(sender.get(), SOL_SOCKET, SO_SNDTIMEO, &briefly, sizeof briefly);
  const std::string block(1 << 16, 'x');
  while (send(sender.get(), block.data(), block.size(), 0) > 0) {
  }
  Apply(sandbox, {});
  std::string last;
  while ((last = Receive(download).text).starts_with('x')) {
  }
  EXPECT_EQ(last, "ECONNRESET");
}

TEST_F(NetworkTest, TheFilterAloneStopsAConnectionThatNobodyCut) {
  const Fd server = world_->Bind(SOCK_STREAM, "::", 80);
  const TestSandbox sandbox;
  Apply(sandbox, {.is_public = true});
  std::map<std::string, std::pair<Fd, Fd>> ends;
  for (const char* address : {kPublic, kOtherPublic}) {
    ends[address].first = sandbox.FilteredSocket(AF_INET, SOCK_STREAM);
    ASSERT_EQ(ConnectSocket(ends[address].first, address, 80), 0);
    ends[address].second = Accept(server);
  }
  Apply(sandbox, {.allow = {kPublic}});
  WriteAll(ends[kOtherPublic].first.get(), "secret", "a connection");
  ExpectOpen(ends[kPublic].first, ends[kPublic].second);
  EXPECT_FALSE(HasInput(ends[kOtherPublic].second));
}

TEST_F(NetworkTest, NoMomentOfAChangeHasOtherRules) {
  const TestSandbox sandbox;
  Apply(sandbox, {.allow = {kPublic}});
  const Fd socket = sandbox.FilteredSocket(AF_INET, SOCK_DGRAM);
  auto changes = std::async(std::launch::async, [&] {
    for (int round = 0; round < 10; ++round) Apply(sandbox, {round % 2 == 0, {kPublic}});
  });
  do {
    ASSERT_EQ(SendTo(socket, kPublic, 123, "x"), 0);
    ASSERT_EQ(SendTo(socket, kPrivate, 123, "x"), EPERM);
  } while (changes.wait_for(std::chrono::microseconds(20)) != std::future_status::ready);
  changes.get();
}

TEST_F(NetworkTest, TheProcessThatReadsTheSandboxsPacketsIsConfined) {
  const TestSandbox sandbox;
  Apply(sandbox, {.is_public = true});
  const Path process = Path("/proc") / Trim(ReadFile(sandbox.place().cgroup / "cgroup.procs"));
  EXPECT_THAT(ListDirectory(process / "root"), testing::ElementsAre("etc", "run"));
  EXPECT_THAT(ListDirectory(process / "root/etc"), testing::ElementsAre("resolv.conf"));
  EXPECT_THAT(ListDirectory(process / "root/run"), testing::IsEmpty());
  EXPECT_FALSE(equivalent(process / "ns/pid", "/proc/self/ns/pid"));
  // CAP_NET_BIND_SERVICE alone.
  EXPECT_THAT(ReadFile(process / "status"), HasSubstr("CapPrm:\t0000000000000400"));
  EXPECT_THAT(ReadFile(process / "status"), HasSubstr("Seccomp:\t2"));
}

TEST_F(NetworkTest, NothingReachesIn) {
  const TestSandbox sandbox;
  const Fd listener = sandbox.Bind(SOCK_STREAM, "::", 8080);
  Apply(sandbox, {.is_public = true});
  EXPECT_FALSE(world_->Connect(kNode, 8080));
  // Nobody has the port on the node.
  BindOnNode(SOCK_STREAM, "::", 8080);

  for (const auto& [any, peer] : {std::pair{"0.0.0.0", kPublic}, {"::", kPublic6}}) {
    const Fd client = sandbox.Bind(SOCK_DGRAM, any, 0);
    const Fd server = world_->Bind(SOCK_DGRAM, peer, 123);
    const Received query = ExpectAnswer(client, server, peer, 123);
    SendTo(world_->Bind(SOCK_DGRAM, peer, 124), query.address, query.port, "from another port");
    SendTo(world_->Bind(SOCK_DGRAM, kOtherPublic, 123), kNode, query.port, "from another host");
    SendTo(BindOnNode(SOCK_DGRAM, any, 0), query.address, query.port, "from the node");
    ExpectAnswer(client, server, peer, 123);
  }
}

TEST_F(NetworkTest, SandboxesShareNoPortWithEachOtherOrTheNode) {
  const Fd on_node = BindOnNode(SOCK_DGRAM, "0.0.0.0", 5000);
  const Fd server = world_->Bind(SOCK_DGRAM, kPublic, 123);
  const TestSandbox one;
  const TestSandbox other;
  Apply(one, {.is_public = true});
  Apply(other, {.allow = {kPublic, kNode}});
  const Fd first = one.Bind(SOCK_DGRAM, "0.0.0.0", 5000);
  const Fd second = other.Bind(SOCK_DGRAM, "0.0.0.0", 5000);
  const uint16_t port = ExpectAnswer(first, server, kPublic, 123).port;
  EXPECT_NE(ExpectAnswer(second, server, kPublic, 123).port, port);
  SendTo(second, kNode, port, "from a neighbour");
  ExpectAnswer(second, server, kPublic, 123);
  ExpectAnswer(first, server, kPublic, 123);
}

TEST_F(NetworkTest, ANodeNeedsNeitherADefaultRouteNorIpv6) {
  Ip("route del default\nroute add 10.0.0.0/8 via 203.0.113.2\naddress del 2001:db8:1::1/64 dev "
     "uplink");
  const Fd server = world_->Bind(SOCK_STREAM, "::", 80);
  const TestSandbox sandbox;
  Apply(sandbox, {.allow = {kPrivate}});
  const Fd connection = sandbox.Connect(kPrivate, 80);
  ExpectOpen(connection, Accept(server));
}

TEST_F(NetworkTest, TheNextChangeReplacesASlirpThatDied) {
  const Fd server = world_->Bind(SOCK_STREAM, "::", 80);
  const TestSandbox sandbox;
  Apply(sandbox, {.is_public = true});
  sandbox.KillSlirp();
  Apply(sandbox, {.is_public = true});
  EXPECT_TRUE(sandbox.Reaches(kPublic, 80));
}

TEST_F(NetworkTest, ASlirpThatIsMissingOrFailsIsExplained) {
  const TestSandbox sandbox;
  const TemporaryDirectory programs;
  const Cleanup restore(
      [path = std::string(std::getenv("PATH"))] { setenv("PATH", path.c_str(), 1); });
  setenv("PATH", programs.path().c_str(), 1);
  EXPECT_FAILS(kFailed, "apt-get install slirp4netns", Apply(sandbox, {.is_public = true}));
  WriteFile(programs.path() / "slirp4netns", "#!/bin/sh\necho no tun >&2\nexit 3\n", 0755);
  EXPECT_FAILS(kFailed, "ended: no tun", Apply(sandbox, {.is_public = true}));
}

}  // namespace
}  // namespace dsec
