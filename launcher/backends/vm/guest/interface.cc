#include "launcher/backends/vm/guest/interface.h"

#include <arpa/inet.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <net/route.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <bit>
#include <future>

#include "base/error.h"
#include "base/files.h"
#include "launcher/backends/vm/guest/protocol.h"

namespace dsec::guest {
namespace {

constexpr const char* kFailure = "cannot set up eth0";

Fd NewSocket(int family, int type) {
  return Fd(Check(socket(family, type | SOCK_CLOEXEC, 0), "{}", kFailure));
}

sockaddr Address(const char* text) {
  return std::bit_cast<sockaddr>(sockaddr_in{AF_INET, 0, {inet_addr(text)}});
}

// Moves the interface into this thread's network namespace. `netlink` must have been opened in the
// namespace that has the interface now.
void TakeInterface(const Fd& netlink, int index) {
  const Fd here = Open("/proc/thread-self/ns/net", O_RDONLY);
  struct {
    nlmsghdr header;
    ifinfomsg link;
    rtattr attribute;
    int target;
  } request{{0, RTM_SETLINK, NLM_F_REQUEST},
            {.ifi_index = index},
            {RTA_LENGTH(sizeof(int)), IFLA_NET_NS_FD},
            here.get()};
  request.header.nlmsg_len = sizeof request;
  Check(send(netlink.get(), &request, sizeof request, 0), "{}", kFailure);
}

void SetUpVersion4() {
  const Fd handle = NewSocket(AF_INET, SOCK_DGRAM);
  ifreq change{.ifr_ifrn = {"eth0"}};
  change.ifr_addr = Address(kAddress);
  Check(ioctl(handle.get(), SIOCSIFADDR, &change), "{}", kFailure);
  change.ifr_netmask = Address(kNetmask);
  Check(ioctl(handle.get(), SIOCSIFNETMASK, &change), "{}", kFailure);
  change.ifr_flags = IFF_UP | IFF_MULTICAST;
  Check(ioctl(handle.get(), SIOCSIFFLAGS, &change), "{}", kFailure);
  rtentry route{.rt_dst = Address("0.0.0.0"),
                .rt_gateway = Address(kGateway),
                .rt_genmask = Address("0.0.0.0"),
                .rt_flags = RTF_UP | RTF_GATEWAY};
  if (ioctl(handle.get(), SIOCADDRT, &route) != 0 && errno != EEXIST) FailErrno("{}", kFailure);
}

void SetUpVersion6() {
  const Fd handle = NewSocket(AF_INET6, SOCK_DGRAM);
  const auto index = static_cast<int>(if_nametoindex("eth0"));
  struct {  // The kernel's in6_ifreq, whose header clashes with the C library's.
    in6_addr address;
    uint32_t prefix_length;
    int index;
  } change{{}, kPrefixLength6, index};
  inet_pton(AF_INET6, kAddress6, &change.address);
  Check(ioctl(handle.get(), SIOCSIFADDR, &change), "{}", kFailure);
  in6_rtmsg route{.rtmsg_metric = 1, .rtmsg_flags = RTF_UP | RTF_GATEWAY, .rtmsg_ifindex = index};
  inet_pton(AF_INET6, kGateway6, &route.rtmsg_gateway);
  Check(ioctl(handle.get(), SIOCADDRT, &route), "{}", kFailure);
}

}  // namespace

void BringInterfaceUp(int pidfd) {
  const Fd netlink = NewSocket(AF_NETLINK, SOCK_RAW);
  const auto index = static_cast<int>(if_nametoindex("eth0"));
  std::async(std::launch::async, [&] {
    Check(setns(pidfd, CLONE_NEWNET), "{}", kFailure);
    if (index != 0) TakeInterface(netlink, index);
    // Duplicate address detection takes a second, and nobody else is on the link.
    BestEffort([] { WriteFile("/proc/sys/net/ipv6/conf/eth0/accept_dad", "0"); });
    SetUpVersion4();
    BestEffort(SetUpVersion6);  // An environment's own kernel may lack IPv6.
  }).get();
}

}  // namespace dsec::guest
