#include "launcher/container/protocol.h"

#include "base/error.h"

namespace dsec {

bool Tell(int socket, Say kind, std::string_view content, const std::vector<int>& descriptors) {
  try {
    SendMessage(socket, static_cast<char>(kind) + std::string(content), descriptors);
    return true;
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kUnavailable) throw;
    return false;
  }
}

bool Is(const std::optional<Message>& message, Say kind) {
  return message && message->bytes.starts_with(static_cast<char>(kind));
}

}  // namespace dsec
