// The messages between a container's creator and its init. A message's first byte is its kind.
#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>
#include <vector>

#include "base/socket.h"

namespace dsec {

// A container's ids, 0 to kIdCount - 1, map to the host's ids from kFirstHostId up. That range is
// above the usual accounts and subordinate ids, and is large enough for owners such as 3000000000,
// which real images have.
//
// Group 0 maps to kFirstHostId. User 0 maps to a random id in the range, and later users wrap
// around. That keeps containers from sharing the quotas that the kernel keeps for each host user.
constexpr id_t kFirstHostId = 1U << 30;
constexpr id_t kIdCount = static_cast<id_t>(-1) - kFirstHostId;

// Listed in the order of use. After the second kReady, the socket carries agent/protocol.h.
enum class InitMessage : char {
  kMapped = 'm',   // To init: its ids are mapped.
  kReady = 'r',    // From init: once it has its namespaces, and again once it is in its root.
  kPrepare = 'p',  // To init: its root is staged. See PrepareAgent().
  kFailure = 'f',  // From init, in place of any other message. The rest is the reason.
  kSpawn = 's',    // To the spawner: start an init.
};

// Sends a message. Returns false if the other side has gone.
bool Tell(int socket, InitMessage kind, std::string_view content = {},
          const std::vector<int>& descriptors = {});

bool Is(const std::optional<Message>& message, InitMessage kind);

// Waits for kReady. If init reports a failure instead, throws it.
Message AwaitReady(int socket);

}  // namespace dsec
