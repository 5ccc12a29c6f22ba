#include "launcher/container/protocol.h"

#include "base/error.h"

namespace dsec {

bool Tell(int socket, InitMessage kind, std::string_view content,
          const std::vector<int>& descriptors) {
  try {
    SendMessage(socket, static_cast<char>(kind) + std::string(content), descriptors);
    return true;
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kUnavailable) throw;
    return false;
  }
}

bool Is(const std::optional<Message>& message, InitMessage kind) {
  return message && message->bytes.starts_with(static_cast<char>(kind));
}

Message AwaitReady(int socket) {
  std::optional<Message> reply = ReceiveMessage(socket);
  if (Is(reply, InitMessage::kFailure)) Fail("{}", reply->bytes.substr(1));
  if (!Is(reply, InitMessage::kReady))
    Fail("the sandbox ended while it was set up; see the kernel's log");
  return std::move(*reply);
}

}  // namespace dsec
