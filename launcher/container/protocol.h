// What a container's maker and its init say to each other. The first byte of a message is its kind.
#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>
#include <vector>

#include "base/socket.h"

namespace dsec {

// A container's ids 0 to kIdCount - 1 are the host's from kFirstHostId to the last. That is above
// where accounts and subordinate ranges usually lie, and leaves room for owners such as 3000000000,
// which real images have. Its groups begin at kFirstHostId. Its users begin at a random place in
// the range and wrap around, since the kernel keeps quotas for each of the host's users.
constexpr id_t kFirstHostId = 1U << 30;
constexpr id_t kIdCount = static_cast<id_t>(-1) - kFirstHostId;

// In the order of their use. After the second kReady, the socket speaks agent/protocol.h.
enum class InitMessage : char {
  kMapped = 'm',   // To init: its ids are mapped.
  kReady = 'r',    // From init: first when it has its namespaces, and again when it is in its root.
  kPrepare = 'p',  // To init: its root is staged. See PrepareAgent().
  kFailure = 'f',  // From init, in place of any other message. Holds the reason.
  kSpawn = 's',    // To the spawner: start an init.
};

// Returns false if the other side has gone.
bool Tell(int socket, InitMessage kind, std::string_view content = {},
          const std::vector<int>& descriptors = {});

bool Is(const std::optional<Message>& message, InitMessage kind);

// Throws what init says instead.
Message AwaitReady(int socket);

}  // namespace dsec
