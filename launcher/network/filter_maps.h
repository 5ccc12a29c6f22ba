// The keys of the network filter's maps. Both filter.bpf.c and filter.cc include this file.
#pragma once

#include <linux/types.h>

// The key of a longest-prefix trie. Its value is the length of the address's prefix, as a __u32.
struct TrieKey {
  __u32 bits;  // DSEC_BITS_BEFORE_ADDRESS, plus the length of the address's prefix.
  __u16 protocol;
  __u16 port;        // In network order, or 0 for any.
  __u32 address[4];  // IPv4 is written as ::ffff:a.b.c.d.
};

#define DSEC_BITS_BEFORE_ADDRESS 32
// A key with this protocol and port 0 marks a closed range.
#define DSEC_CLOSED 0xFFFF
