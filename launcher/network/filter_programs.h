// The filter's eBPF programs, and the layout of their maps.
#pragma once

#include <linux/bpf.h>

#include <vector>

#include "launcher/network/address.h"

namespace dsec::network {

// The key of a longest-prefix trie, whose value is Range::bits as a uint32_t.
struct TrieKey {
  static constexpr unsigned kBitsBeforeAddress = 32;
  // In place of a protocol, with port 0: a closed range.
  static constexpr uint16_t kClosed = 0xFFFF;

  uint32_t bits;
  uint16_t protocol;
  uint16_t port;  // In network order.
  Address address;
};

// A peer that a UDP socket has sent to. The value is a uint32_t without meaning.
struct FlowKey {
  uint64_t socket_cookie;
  TrieKey peer;
};

struct FilterMaps {
  int policy;  // An array of one trie, so that one write replaces every rule.
  int flows;
};

struct FilterProgram {
  bpf_prog_type type;
  bpf_attach_type hook;
  std::vector<bpf_insn> instructions;
};

// The last is for BPF_CGROUP_INET_INGRESS, and uses both maps.
std::vector<FilterProgram> FilterPrograms(const FilterMaps& maps);

}  // namespace dsec::network
