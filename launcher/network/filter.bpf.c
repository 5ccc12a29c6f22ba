// The eBPF programs on the sockets of a sandbox's slirp4netns. address_rules.h explains the rules
// that they enforce, and filter.cc loads them.
#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/ip.h>
#include <linux/ipv6.h>
#include <linux/udp.h>

// These headers need the types from the ones above.
#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#include "filter_maps.h"

enum { kDeny, kAllow };
enum {
  kFamilyV4 = 2,  // AF_INET, which the kernel's own headers do not export.
  kLoopbackInterface = 1,
  kWholeAddress = 128,
  kDnsPort = 53,
  kRefusingPort = 0,  // Nothing can listen there.
};

// A map with one slot, which holds the trie of all rules, so that one write replaces them all.
// filter.cc finds this map by name, so the name must change whenever the layout of the maps does.
struct {
  __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
  __uint(max_entries, 1);
  __uint(key_size, sizeof(__u32));
  __uint(value_size, sizeof(__u32));
} dsec_policy_1 SEC(".maps");

struct Flow {
  __u64 socket_cookie;
  struct TrieKey peer;
};

// The peers that each UDP socket has sent to. Only these may answer it. When the map is full, the
// least recently used entries are dropped.
struct {
  __uint(type, BPF_MAP_TYPE_LRU_HASH);
  __uint(max_entries, 4096);
  __uint(key_size, sizeof(struct Flow));
  __uint(value_size, sizeof(__u32));
} dsec_flows SEC(".maps");

static __always_inline struct TrieKey Peer(__u16 protocol, __u16 port, __u32 a, __u32 b, __u32 c,
                                           __u32 d) {
  return (struct TrieKey){DSEC_BITS_BEFORE_ADDRESS + kWholeAddress, protocol, port, {a, b, c, d}};
}

static __always_inline struct TrieKey V4Peer(__u16 protocol, __u16 port, __u32 address) {
  return Peer(protocol, port, 0, 0, bpf_htonl(0xFFFF), address);
}

// Returns the length of the longest prefix that contains the peer's address, or -1 if none does.
static __always_inline int Match(void* trie, struct TrieKey key, __u16 protocol, __u16 port) {
  key.protocol = protocol;
  key.port = port;
  const int* bits = bpf_map_lookup_elem(trie, &key);
  return bits ? *bits : -1;
}

// Returns whether the rules allow `peer`. Rules with a prefix shorter than `least_bits` are
// ignored.
static __always_inline int Judge(struct TrieKey peer, int least_bits) {
  const __u32 only_slot = 0;
  void* trie = bpf_map_lookup_elem(&dsec_policy_1, &only_slot);
  if (!trie) return kDeny;
  // A rule opens a closed range only if it lies within that range.
  const int closed_bits = Match(trie, peer, DSEC_CLOSED, 0);
  if (closed_bits > least_bits) least_bits = closed_bits;
  if (Match(trie, peer, peer.protocol, peer.port) >= least_bits) return kAllow;
  return peer.port != bpf_htons(kDnsPort) && Match(trie, peer, peer.protocol, 0) >= least_bits;
}

// Judges connect() and sendmsg(). These see the address before any NAT on the node, and a refusal
// here reaches the sandbox at once.
static __always_inline int JudgeCall(struct bpf_sock_addr* call, int is_v4) {
  const __u16 protocol = call->protocol;
  const __u16 port = call->user_port;
  struct Flow flow = {.peer = is_v4 ? V4Peer(protocol, port, call->user_ip4)
                                    : Peer(protocol, port, call->user_ip6[0], call->user_ip6[1],
                                           call->user_ip6[2], call->user_ip6[3])};
  if (Judge(flow.peer, 0)) {
    const __u32 present = 0;
    flow.socket_cookie = bpf_get_socket_cookie(call);
    if (protocol == IPPROTO_UDP) bpf_map_update_elem(&dsec_flows, &flow, &present, BPF_ANY);
    return kAllow;
  }
  if (protocol != IPPROTO_TCP) return kDeny;

  // Divert a denied connection to loopback, which answers with a reset. connect() itself must not
  // fail: on ECONNREFUSED libslirp frees a packet that may still be in its queue, and it answers
  // any other error with ICMP, which a VM's own slirp does not pass on.
  // Volatile, because the kernel rejects merged stores here.
  volatile struct bpf_sock_addr* diverted = call;
  diverted->user_port = kRefusingPort;
  if (is_v4) {
    diverted->user_ip4 = bpf_htonl(INADDR_LOOPBACK);
  } else {
    // Use 127.0.0.1 in its IPv6 form, because the loopback interface may lack ::1.
    diverted->user_ip6[0] = 0;
    diverted->user_ip6[1] = 0;
    diverted->user_ip6[2] = bpf_htonl(0xFFFF);
    diverted->user_ip6[3] = bpf_htonl(INADDR_LOOPBACK);
  }
  return kAllow;
}

SEC("cgroup/connect4") int dsec_connect4(struct bpf_sock_addr* call) { return JudgeCall(call, 1); }
SEC("cgroup/connect6") int dsec_connect6(struct bpf_sock_addr* call) { return JudgeCall(call, 0); }
SEC("cgroup/sendmsg4") int dsec_sendmsg4(struct bpf_sock_addr* call) { return JudgeCall(call, 1); }
SEC("cgroup/sendmsg6") int dsec_sendmsg6(struct bpf_sock_addr* call) { return JudgeCall(call, 0); }

static __always_inline struct bpf_sock* SocketOf(struct __sk_buff* packet) {
  struct bpf_sock* socket = packet->sk;
  return socket ? bpf_sk_fullsock(socket) : 0;
}

// Reads a datagram's source or destination. Returns whether the packet is long enough.
static __always_inline int ReadUdpPeer(struct __sk_buff* packet, int is_source,
                                       struct TrieKey* peer) {
  struct udphdr udp;
  if (packet->protocol == bpf_htons(ETH_P_IP)) {
    struct iphdr ip;
    if (bpf_skb_load_bytes(packet, 0, &ip, sizeof ip) != 0) return 0;
    if (bpf_skb_load_bytes(packet, ip.ihl * 4, &udp, sizeof udp) != 0) return 0;
    *peer = V4Peer(IPPROTO_UDP, 0, is_source ? ip.saddr : ip.daddr);
  } else {
    struct ipv6hdr ip;
    if (bpf_skb_load_bytes(packet, 0, &ip, sizeof ip) != 0) return 0;
    if (bpf_skb_load_bytes(packet, sizeof ip, &udp, sizeof udp) != 0) return 0;
    const __u32* words = is_source ? ip.saddr.s6_addr32 : ip.daddr.s6_addr32;
    *peer = Peer(IPPROTO_UDP, 0, words[0], words[1], words[2], words[3]);
  }
  peer->port = is_source ? udp.source : udp.dest;
  return 1;
}

// Judges outgoing packets, which stops open connections when the policy changes. It also catches
// every address of the node, even a new one, because those are routed through the loopback
// interface.
SEC("cgroup_skb/egress") int dsec_egress(struct __sk_buff* packet) {
  const int to_node = packet->ifindex == kLoopbackInterface;
  const int least_bits = to_node ? kWholeAddress : 0;
  const volatile struct bpf_sock* socket = SocketOf(packet);
  if (!socket) return kDeny;

  if (socket->protocol == IPPROTO_UDP) {
    // sendmsg() has already judged this datagram, and could tell whether it was for 127.0.0.0/8. We
    // must not judge that case again, because NAT may have changed the port, as for Docker's
    // resolver.
    if (!to_node) return kAllow;
    struct TrieKey peer;
    if (!ReadUdpPeer(packet, /*is_source=*/0, &peer)) return kDeny;
    if (packet->protocol == bpf_htons(ETH_P_IP) && IN_LOOPBACK(bpf_ntohl(peer.address[3])))
      return kAllow;
    return Judge(peer, least_bits);
  }
  if (socket->protocol != IPPROTO_TCP) return kDeny;

  // Let out the reset that tells the peer that we cut the connection.
  if (socket->state == BPF_TCP_CLOSE) return kAllow;
  // Only the SYN of a diverted connection passes, so no data leaves even if NAT finds it a real
  // peer.
  const __u16 port = socket->dst_port;
  if (port == kRefusingPort && to_node && socket->state == BPF_TCP_SYN_SENT) return kAllow;
  if (socket->family == kFamilyV4)
    return Judge(V4Peer(IPPROTO_TCP, port, socket->dst_ip4), least_bits);
  return Judge(Peer(IPPROTO_TCP, port, socket->dst_ip6[0], socket->dst_ip6[1], socket->dst_ip6[2],
                    socket->dst_ip6[3]),
               least_bits);
}

// Drops datagrams that are not replies, because slirp would forward any that reach its port. TCP
// needs no check, since slirp never listens. This program must stay last in the file, because
// filter.cc takes its presence to mean that the whole filter is attached.
SEC("cgroup_skb/ingress") int dsec_ingress(struct __sk_buff* packet) {
  const struct bpf_sock* socket = SocketOf(packet);
  if (!socket) return kDeny;
  if (socket->protocol != IPPROTO_UDP) return socket->protocol == IPPROTO_TCP;
  struct Flow flow = {bpf_get_socket_cookie(packet)};
  return ReadUdpPeer(packet, /*is_source=*/1, &flow.peer) && Judge(flow.peer, 0) &&
         bpf_map_lookup_elem(&dsec_flows, &flow) != 0;
}

char dsec_license[] SEC("license") = "Apache-2.0";
