#include "launcher/network/filter_programs.h"

#include <linux/if_ether.h>
#include <netinet/in.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/udp.h>

#include <utility>

#include "launcher/network/address_rules.h"
#include "launcher/network/bpf_code.h"

namespace dsec::network {
namespace {

// Each program describes the peer in a FlowKey on its stack, and then judges it.
constexpr int kFlow = -static_cast<int>(sizeof(FlowKey));
constexpr int kPeer = kFlow + static_cast<int>(offsetof(FlowKey, peer));
constexpr int kProtocol = kPeer + static_cast<int>(offsetof(TrieKey, protocol));
constexpr int kPort = kPeer + static_cast<int>(offsetof(TrieKey, port));
constexpr int kAddress = kPeer + static_cast<int>(offsetof(TrieKey, address));
constexpr int kV4Address = kAddress + 12;
constexpr int kScratch = kFlow - 4;

constexpr Register kContext = kR6;
constexpr Register kSocket = kR7;  // Until Judge().
constexpr Register kTrie = kR7;
constexpr Register kLeastBits = kR8;  // A rule with a shorter prefix does not count.
constexpr Register kProtocolAndPort = kR9;

constexpr int kLoopbackInterface = 1;
// Nothing can listen there.
constexpr int kRefusingPort = 0;

class Writer : BpfCode {
 public:
  explicit Writer(const FilterMaps& maps) : maps_(maps) {
    Copy(kContext, kR1);
    Set(kLeastBits, 0);
    for (int at = kScratch; at < 0; at += 4) StoreOnStack(BPF_W, at, 0);
    StoreOnStack(BPF_W, kPeer, TrieKey::kBitsBeforeAddress + kAddressBits);
    StoreOnStack(BPF_H, kV4Address - 2, 0xFFFF);
  }

  // connect() and sendmsg(). These see the address before any NAT on the node, and a refusal
  // here reaches the sandbox at once.
  std::vector<bpf_insn> Approach(int family) {
    Take(BPF_H, kProtocol, kContext, offsetof(bpf_sock_addr, protocol));
    Take(BPF_H, kPort, kContext, offsetof(bpf_sock_addr, user_port));
    if (family == AF_INET) {
      Take(BPF_W, kV4Address, kContext, offsetof(bpf_sock_addr, user_ip4));
    } else {
      TakeV6Address(kContext, offsetof(bpf_sock_addr, user_ip6));
    }
    Judge();
    Load(BPF_H, kR0, kFrame, kProtocol);
    JumpIf(kR0, BPF_JNE, IPPROTO_UDP, allow_);
    PrepareFlow();
    PointAtStack(kR3, kScratch);
    Set(kR4, BPF_ANY);
    Call(BPF_FUNC_map_update_elem);
    Jump(allow_);

    Place(std::exchange(deny_, {}));
    Load(BPF_W, kR0, kContext, offsetof(bpf_sock_addr, protocol));
    JumpIf(kR0, BPF_JNE, IPPROTO_TCP, deny_);
    DivertToRefusal(family);
    return Finish();
  }

  // Stops open connections when the policy changes. It also catches every address of the node,
  // however new, by the route: those lead through the loopback interface.
  std::vector<bpf_insn> Egress() {
    Label leaves_node;
    Label tcp;
    Label not_diverted;
    Label v6;
    Label judge;
    Load(BPF_W, kR0, kContext, offsetof(__sk_buff, ifindex));
    JumpIf(kR0, BPF_JNE, kLoopbackInterface, leaves_node);
    Set(kLeastBits, kAddressBits);
    Place(leaves_node);
    TakeSocket(tcp);

    // sendmsg() has judged this datagram, and knew whether it was for 127.0.0.0/8. NAT may have
    // changed its port since, as it does for Docker's resolver.
    JumpIf(kLeastBits, BPF_JEQ, 0, allow_);
    TakeFromPacket(offsetof(iphdr, daddr), offsetof(ip6_hdr, ip6_dst), offsetof(udphdr, dest));
    Load(BPF_W, kR0, kContext, offsetof(__sk_buff, protocol));
    JumpIf(kR0, BPF_JNE, htons(ETH_P_IP), judge);
    Load(BPF_B, kR0, kFrame, kV4Address);
    JumpIf(kR0, BPF_JEQ, IN_LOOPBACKNET, allow_);
    Jump(judge);

    Place(tcp);
    // The reset that tells the peer of a cut.
    Load(BPF_W, kR1, kSocket, offsetof(bpf_sock, state));
    JumpIf(kR1, BPF_JEQ, BPF_TCP_CLOSE, allow_);
    Load(BPF_H, kR0, kSocket, offsetof(bpf_sock, dst_port));
    // Only the SYN of a diverted connection passes, so no data does even if NAT finds it a peer.
    JumpIf(kR0, BPF_JNE, kRefusingPort, not_diverted);
    JumpIf(kLeastBits, BPF_JEQ, 0, not_diverted);
    JumpIf(kR1, BPF_JEQ, BPF_TCP_SYN_SENT, allow_);
    Place(not_diverted);
    Store(BPF_H, kFrame, kPort, kR0);
    Load(BPF_W, kR0, kSocket, offsetof(bpf_sock, family));
    JumpIf(kR0, BPF_JNE, AF_INET, v6);
    Take(BPF_W, kV4Address, kSocket, offsetof(bpf_sock, dst_ip4));
    Jump(judge);
    Place(v6);
    TakeV6Address(kSocket, offsetof(bpf_sock, dst_ip6));
    Place(judge);
    Judge();
    return Finish();
  }

  // slirp would pass on any datagram that finds its port. It listens for no TCP.
  std::vector<bpf_insn> Ingress() {
    TakeSocket(allow_);
    TakeFromPacket(offsetof(iphdr, saddr), offsetof(ip6_hdr, ip6_src), offsetof(udphdr, source));
    Judge();
    PrepareFlow();
    Call(BPF_FUNC_map_lookup_elem);
    JumpIf(kR0, BPF_JEQ, 0, deny_);
    return Finish();
  }

 private:
  // Sends a denied connection to loopback, which answers with a reset. connect() itself must not
  // fail: on ECONNREFUSED libslirp frees a packet that may still be in its queue, and it answers
  // any other error with ICMP, which a VM's own slirp does not pass on.
  void DivertToRefusal(int family) {
    const auto put = [this](size_t field, uint32_t value) {
      Set(kR0, static_cast<int>(value));
      Store(BPF_W, kContext, static_cast<ptrdiff_t>(field), kR0);
    };
    put(offsetof(bpf_sock_addr, user_port), kRefusingPort);
    if (family == AF_INET) return put(offsetof(bpf_sock_addr, user_ip4), htonl(INADDR_LOOPBACK));
    // IPv4 written as IPv6, since loopback may lack ::1.
    const uint32_t words[] = {0, 0, htonl(0xFFFF), htonl(INADDR_LOOPBACK)};
    for (size_t i = 0; i < std::size(words); ++i) {
      put(offsetof(bpf_sock_addr, user_ip6) + (i * sizeof(uint32_t)), words[i]);
    }
  }

  // Copies `size` of a 32-bit field to the stack.
  void Take(int size, int to, Register base, ptrdiff_t field) {
    Load(BPF_W, kR0, base, field);
    Store(size, kFrame, to, kR0);
  }

  void TakeV6Address(Register base, ptrdiff_t field) {
    for (int at = 0; at < 16; at += 4) Take(BPF_W, kAddress + at, base, field + at);
  }

  // Jumps for TCP, goes on for UDP, and denies the rest.
  void TakeSocket(Label& tcp) {
    Load(BPF_DW, kR1, kContext, offsetof(__sk_buff, sk));
    JumpIf(kR1, BPF_JEQ, 0, deny_);
    Call(BPF_FUNC_sk_fullsock);
    JumpIf(kR0, BPF_JEQ, 0, deny_);
    Copy(kSocket, kR0);
    Take(BPF_H, kProtocol, kSocket, offsetof(bpf_sock, protocol));
    JumpIf(kR0, BPF_JEQ, IPPROTO_TCP, tcp);
    JumpIf(kR0, BPF_JNE, IPPROTO_UDP, deny_);
  }

  // From the offset in r2.
  void TakeBytes(int to, int size) {
    Copy(kR1, kContext);
    PointAtStack(kR3, to);
    Set(kR4, size);
    Call(BPF_FUNC_skb_load_bytes);
    JumpIf(kR0, BPF_JNE, 0, deny_);
  }

  void TakeFromPacket(int v4_address, int v6_address, int port) {
    Label v6;
    Label at_udp_header;
    Load(BPF_W, kR0, kContext, offsetof(__sk_buff, protocol));
    JumpIf(kR0, BPF_JNE, htons(ETH_P_IP), v6);
    Set(kR2, v4_address);
    TakeBytes(kV4Address, sizeof(in_addr));
    // The first byte ends in the header's length, in words.
    Set(kR2, 0);
    TakeBytes(kScratch, 1);
    Load(BPF_B, kR2, kFrame, kScratch);
    Compute(BPF_AND, kR2, 0xF);
    Compute(BPF_MUL, kR2, 4);
    Jump(at_udp_header);
    Place(v6);
    Set(kR2, v6_address);
    TakeBytes(kAddress, sizeof(in6_addr));
    Set(kR2, sizeof(ip6_hdr));
    Place(at_udp_header);
    Compute(BPF_ADD, kR2, port);
    TakeBytes(kPort, sizeof(in_port_t));
  }

  // Leaves the length of the longest prefix that has the peer in r0.
  void LookUp(Label& absent) {
    Copy(kR1, kTrie);
    PointAtStack(kR2, kPeer);
    Call(BPF_FUNC_map_lookup_elem);
    JumpIf(kR0, BPF_JEQ, 0, absent);
    Load(BPF_W, kR0, kR0, 0);
  }

  // Goes on only if the policy allows the peer. See AddressRules.
  void Judge() {
    Label this_port;
    Label any_port;
    Label allowed;
    StoreOnStack(BPF_W, kScratch, 0);
    SetMap(kR1, maps_.policy);
    PointAtStack(kR2, kScratch);
    Call(BPF_FUNC_map_lookup_elem);
    JumpIf(kR0, BPF_JEQ, 0, deny_);
    Copy(kTrie, kR0);
    Load(BPF_W, kProtocolAndPort, kFrame, kProtocol);

    StoreOnStack(BPF_H, kProtocol, TrieKey::kClosed);
    StoreOnStack(BPF_H, kPort, kAnyPort);
    LookUp(this_port);
    JumpIf(kR0, BPF_JLT, kLeastBits, this_port);
    Copy(kLeastBits, kR0);

    Place(this_port);
    Store(BPF_W, kFrame, kProtocol, kProtocolAndPort);
    LookUp(any_port);
    JumpIf(kR0, BPF_JGE, kLeastBits, allowed);

    Place(any_port);
    Load(BPF_H, kR0, kFrame, kPort);
    JumpIf(kR0, BPF_JEQ, htons(kDnsPort), deny_);
    StoreOnStack(BPF_H, kPort, kAnyPort);
    LookUp(deny_);
    JumpIf(kR0, BPF_JLT, kLeastBits, deny_);
    Store(BPF_W, kFrame, kProtocol, kProtocolAndPort);
    Place(allowed);
  }

  // The first two arguments of a call on the map of flows.
  void PrepareFlow() {
    Copy(kR1, kContext);
    Call(BPF_FUNC_get_socket_cookie);
    Store(BPF_DW, kFrame, kFlow, kR0);
    SetMap(kR1, maps_.flows);
    PointAtStack(kR2, kFlow);
  }

  std::vector<bpf_insn> Finish() {
    Place(allow_);
    Return(1);
    // The kernel refuses code that cannot be reached.
    if (!deny_.jumps.empty()) {
      Place(deny_);
      Return(0);
    }
    return instructions();
  }

  FilterMaps maps_;
  Label allow_;
  Label deny_;
};

}  // namespace

std::vector<FilterProgram> FilterPrograms(const FilterMaps& maps) {
  constexpr bpf_prog_type kOnAddress = BPF_PROG_TYPE_CGROUP_SOCK_ADDR;
  return {
      {kOnAddress, BPF_CGROUP_INET4_CONNECT, Writer(maps).Approach(AF_INET)},
      {kOnAddress, BPF_CGROUP_INET6_CONNECT, Writer(maps).Approach(AF_INET6)},
      {kOnAddress, BPF_CGROUP_UDP4_SENDMSG, Writer(maps).Approach(AF_INET)},
      {kOnAddress, BPF_CGROUP_UDP6_SENDMSG, Writer(maps).Approach(AF_INET6)},
      {BPF_PROG_TYPE_CGROUP_SKB, BPF_CGROUP_INET_EGRESS, Writer(maps).Egress()},
      {BPF_PROG_TYPE_CGROUP_SKB, BPF_CGROUP_INET_INGRESS, Writer(maps).Ingress()},
  };
}

}  // namespace dsec::network
