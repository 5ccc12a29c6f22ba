// Unix sockets that carry whole messages, with descriptors.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/fd.h"

namespace dsec {

// The kernel passes no more than this in one message (SCM_MAX_FD).
constexpr size_t kMaxDescriptorsInMessage = 253;

struct Message {
  std::string bytes;
  std::vector<Fd> descriptors;
};

// `path` may be longer than a socket address. Listening replaces what is there.
Fd ListenAt(const Path& path);
// Returns an empty Fd if nobody listens.
Fd ConnectTo(const Path& path);
std::pair<Fd, Fd> MakeSocketPair();

// These throw kUnavailable if the peer goes away in the middle.
// For a peer that knows nothing of our messages.
void SendBytes(int socket, std::string_view bytes, const std::vector<int>& descriptors);
void SendMessage(int socket, std::string_view bytes, const std::vector<int>& descriptors = {});
// Returns nothing once the peer has closed.
std::optional<Message> ReceiveMessage(int socket);

}  // namespace dsec
