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

// In the order of their use. An init that becomes an agent also says kReady before kPrepare, which
// then holds its SystemSettings and CpuClass, and comes with its listener and
// Cgroup::OpenForAgent(). It ends with the second kReady.
enum class InitMessage : char {
  kMapped = 'm',       // To init: the ids are mapped.
  kPrepare = 'p',      // To init: the tree is staged. Holds SystemSettings and a ProcessSpec.
  kReady = 'r',        // From init, with the output, then any errors, then any input.
  kStart = 's',        // To init.
  kSignal = 'k',       // To init. Holds one byte, the signal for the command.
  kSignalGroup = 'g',  // Likewise, for its process group.
  kFailure = 'f',      // From init or the command, in place of anything else. Holds the reason.
};

// Returns false if the other side has gone.
bool Tell(int socket, InitMessage kind, std::string_view content = {},
          const std::vector<int>& descriptors = {});

bool Is(const std::optional<Message>& message, InitMessage kind);

// Throws what init says instead.
Message AwaitReady(int socket);

}  // namespace dsec
